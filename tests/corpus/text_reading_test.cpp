// Lines, sentences and layouts.
#include <gmock/gmock.h>

#include "core/encoding.h"
#include "core/text.h"
#include "corpus/text/sentences.h"
#include "corpus/text/text_reader.h"
#include "data/sampling.h"
#include "io/json_lines.h"
#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

// In each case, a | stands where a sentence ends.
TEST(Sentences, EndWhereAReaderWouldStop) {
  for (std::string expected :
       {"One ends.| Two asks?| Three shouts!| Four", "Dr. Owl met Mrs. Hen at 5 p.m. on Oct. 3.| Then left.",
        "J. R. Owl wrote it, e.g. No. 5.| It sold.", "Pi is 3.14, see example.com.| Really.",
        "He said \"Stop.\"| She did (at once).| Good.", "\"Why?\" he asked.| Wait... what?",
        "1. First item.| It was 1999.| It wasn't.| Fine", "all lower case .| it goes on.| and on",
        "今天很好。|「走吧！」|好", "यह घर है।| वह नहीं।", "Это он.| Она, т. е. сова, спит.", "The end. \u200B"}) {
    std::string line = expected;
    std::erase(line, '|');
    std::string text;
    append_sentences(line, text);
    std::ranges::replace(text, '\n', '|');
    EXPECT_EQ(text, expected);
  }
}

TEST(Sentences, AWrappedLineIsShortAndOpen) {
  for (const char* line : {"The owl sat on the", "He went to see Dr.", "It said (softly)\r"})
    EXPECT_TRUE(looks_wrapped(line)) << line;
  for (const char* line : {"It sat.", "It said “no.” \r", "好。"}) EXPECT_FALSE(looks_wrapped(line)) << line;
  EXPECT_FALSE(looks_wrapped(std::string(300, 'a')));
}

TEST(Layouts, AreToldByContent) {
  const ScratchFolder folder;
  const auto layout_of = [&](const char* text, bool is_one_of_several = false) {
    return detect_layout(folder.write("a.txt", text), is_one_of_several);
  };
  EXPECT_EQ(layout_of("It sat.\nIt left.\n\nIt came.\n"), TextLayout::sentences);
  EXPECT_EQ(layout_of("no stops\nat all\n\nin this\n"), TextLayout::sentences);
  EXPECT_EQ(layout_of("\nIt sat. It left.\nIt came. It ate.\n\n\n"), TextLayout::lines);
  EXPECT_EQ(layout_of("It sat. It left.\n\nIt came. It ate.\n"), TextLayout::paragraphs);
  EXPECT_EQ(layout_of("It sat. It\nleft and then it\ncame.\n"), TextLayout::paragraphs);
  EXPECT_EQ(layout_of("It sat.\nIt left.\n"), TextLayout::lines);
  EXPECT_EQ(layout_of("It sat.\nIt left.\n", true), TextLayout::sentences);
  EXPECT_EQ(layout_of("{\"text\": \"It sat.\"}\n"), TextLayout::jsonl);
  EXPECT_EQ(layout_of("{Braces} start this.\n"), TextLayout::lines);
}

TEST(JsonLines, LoseOnlyTheHalvesOfNoPair) {
  std::string line = R"(\ud83d\uD83D\uDE00 \\ud83d \u00e9\ude00 \udbff \ud8 \)";
  EXPECT_EQ(remove_half_pairs(line), 3);
  EXPECT_EQ(line, R"(\uD83D\uDE00 \\ud83d \u00e9  \ud8 \)");
}

TEST(Decoding, PiecesOfAnySizeGiveTheSameTextAndCount) {
  using namespace std::string_literals;
  const std::string wide = "\xFF\xFE\x71\x67\x3D\xD8\0\xDE\x3D\xD8z\0\x71"s;  // with half a pair, and half a unit
  const std::string narrow = "\uFEFF東\xED\xA0\x80😀\xF4\x90\x80\x80\xC0\x80z\xE6\x9D";
  for (size_t size = 1; size < 20; ++size) {
    for (const std::string_view bytes : {std::string_view(wide), std::string_view(narrow)}) {
      TextDecoder decoder(bytes);
      std::string text;
      for (size_t at = 0; at < bytes.size(); at += size) {
        decoder.decode(bytes.substr(at, size), at + size >= bytes.size(), text);
      }
      EXPECT_EQ(text, "\uFEFF東😀z") << size;
      EXPECT_EQ(decoder.invalid.count, bytes == wide ? 2 : 10) << size;
    }
  }
}

TEST(Decoding, AWholeFileIsRefusedAtItsFirstInvalidLine) {
  const ScratchFolder folder;
  EXPECT_EQ(read_text(folder.write("a.txt", ""), 99), "");
  for (const char* text :
       {"a\n\ncaf\xE9\n\xE9\n", "a\r\rcaf\xE9\rb\r", "a\r\n\r\ncaf\xE9\r\nb", "a\n\ncaf\xE9", "a\n\n\xE9"}) {
    EXPECT_THAT(refusal_of([&] { read_text(folder.write("a.txt", text), 99); }),
                ::testing::HasSubstr("a.txt line 3 is not UTF-8"))
        << text;
  }
}

TEST(Decoding, AFileOfSeveralPiecesIsReadWhole) {
  const ScratchFolder folder;
  // Characters lie across the pieces' edges in UTF-8, and the text grows by a half from UTF-16.
  std::string narrow;
  std::string wide = "\xFF\xFE";
  for (int i = 0; i < 1'200'000; ++i) {
    narrow += "東";
    wide += "qg";
  }
  EXPECT_TRUE(read_text(folder.write("a.txt", narrow), 9 << 20) == narrow);
  EXPECT_TRUE(read_text(folder.write("a.txt", wide), 9 << 20) == narrow);
  EXPECT_THAT(refusal_of([&] { read_text(folder.write("a.txt", "a\n" + narrow + "\n\xE9\nb\n"), 9 << 20); }),
              ::testing::HasSubstr("a.txt line 3 is not UTF-8"));
}

TEST(LineReading, PartsAndChunksOfAnySizeJoinUpToTheFile) {
  const ScratchFolder folder;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    RandomStream random(seed);
    std::string text;
    for (int lines = random.below(30); lines > 0; --lines) text += std::string(random.below(40), 'a') + '\n';
    const bool lacks_last_end = text.ends_with("a\n") && random.one_in(2);
    const Path path = folder.write("a.txt", std::string_view(text).substr(0, text.size() - (lacks_last_end ? 1 : 0)));
    std::string joined;
    int file_ends = 0;
    for (const FilePart& part : LineReader::divide(path, random.between(1, 100))) {
      LineReader reader(part, random.between(1, 50));
      for (TextChunk chunk; reader.next(chunk); joined += chunk.text) {
        ASSERT_TRUE(chunk.text.empty() || chunk.text.ends_with('\n'));
        ASSERT_EQ(LineReader::place_of(part, chunk.lines_before),
                  fmt::format("{} line {}", path.string(), std::ranges::count(joined, '\n') + 1));
        file_ends += chunk.ends_file ? 1 : 0;
      }
    }
    ASSERT_EQ(joined, text) << seed;
    ASSERT_EQ(file_ends, 1) << seed;
  }
}

}  // namespace
}  // namespace bert::testing
