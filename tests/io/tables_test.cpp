// The parsers of tables in text, whose rows may lie across the pieces in which a file is read.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "core/json.h"
#include "io/line_reader.h"
#include "io/tables/packed_integers.h"
#include "io/tables/table_reader.h"
#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

using ::testing::HasSubstr;
using Rows = std::vector<std::vector<std::string>>;

Rows rows_of(std::string_view content, const TableOptions& options = {.is_corpus = true}) {
  const ScratchFolder folder;
  const FilePart file{folder.write("a", content)};
  const std::unique_ptr<TableReader> table = TableReader::open(file, table_format_of(file), options);
  std::vector<size_t> columns(table->columns().size());
  std::iota(columns.begin(), columns.end(), 0);
  table->select(columns);
  Rows rows;
  for (TableRow row; table->next(row);) {
    rows.emplace_back();
    for (const Cell& cell : row) rows.back().push_back(spelling_of(cell).value_or("none"));
  }
  return rows;
}

std::string as_delimited(const Rows& rows, char separator, const char* line_end) {
  std::string text = fmt::format("a{}b{}", separator, line_end);
  for (const std::vector<std::string>& row : rows) {
    for (const std::string& field : row) {
      text += '"';
      for (const char letter : field) text.append(letter == '"' ? 2 : 1, letter);
      text += fmt::format("\"{}", &field == &row.back() ? line_end : std::string(1, separator));
    }
  }
  return text;
}

std::string as_json(const Rows& rows, const char* before, const char* between, const char* after) {
  std::string text = before;
  for (const auto& row : rows)
    text += Json({{"a", row[0]}, {"b", row[1]}}).dump() + (&row == &rows.back() ? after : between);
  return text;
}

TEST(Tables, GiveEveryFieldBackWhereverAPieceOfTheFileEnds) {
  const std::vector<std::string> parts = {"\"", "\"\"", ",", ";", "\t", "\n", "\r\n", "\r",
                                          " ",  "\\",   "{", "}", "]",  "é",  "x"};
  std::mt19937 random(1);
  Rows rows = {{"", "a\nb"}};
  while (rows.size() < 12) {
    for (std::string& field : rows.emplace_back(2)) {
      for (size_t count = random() % 5; count > 0; --count) field += parts[random() % parts.size()];
    }
  }
  for (size_t filler = kChunkBytes - 200; filler < kChunkBytes; filler += 7) {
    rows[0][0].assign(filler, 'x');
    for (const std::string& text : {as_delimited(rows, ',', "\r\n"), as_delimited(rows, '\t', "\n"),
                                    as_json(rows, "", "\r\n", ""), as_json(rows, " [", " ,\n", "]\n")}) {
      ASSERT_TRUE(rows_of(text) == rows) << filler << text.substr(0, 8);
    }
  }
}

TEST(Tables, AreReadAsPeopleTypeAndSaveThem) {
  const Rows clean = {{"1", "x, y"}, {"2", "none"}};
  for (const char* text : {"a,b\n1,\"x, y\"\n2\n", "\n,\na, b\n1, \"x, y\" \n\n2\n,,\n \n",
                           "sep=|\na|b\n1|x, y|\n2\n\x1A", "\uFEFFa;b\r\r\n1;x, y\r\r\n2\r\r\n", "a\tb\r1\tx, y\r2\r",
                           "{\"a\":1,\"b\":\"x, y\"}\n\u200B\n{\"a\":2,\"b\":NaN}"}) {
    EXPECT_EQ(rows_of(text), clean) << text;
  }
  EXPECT_EQ(rows_of("a,b\r\n\"x\r\ny\",z\r\n", {}), Rows({{"x\ny", "z"}}));
  EXPECT_EQ(rows_of("a,b\n", {.has_header = false}), Rows({{"a", "b"}}));
}

TEST(Tables, NameTheLineOfAFaultBeyondTheFirstPiece) {
  std::string text = "a,b\n";
  for (int i = 0; i < 40'000; ++i) text += "é,\"x\ny\"\n";
  EXPECT_THAT(refusal_of([&] { rows_of(text + "1,2,3\n"); }), HasSubstr("line 80002 has 3 fields"));
  EXPECT_THAT(refusal_of([&] { rows_of(text + "1,2\n\xE9,2\n", {}); }), HasSubstr("line 80003 is not UTF-8"));
  EXPECT_THAT(refusal_of([] { rows_of("[{\"a\": 1},\n 7]"); }), HasSubstr("row 1, on line 2: it is no object"));
}

TEST(Tables, RefuseARowThatDoesNotEnd) {
  const std::string endless(kMaxLineBytes + 2 * kChunkBytes, 'x');
  for (const char* start : {"a,b\n1,\"", "a,b\n1,", "[{\"a\": \"", "{\"a\": \""}) {
    EXPECT_THAT(refusal_of([&] { rows_of(start + endless); }), HasSubstr("16 MiB")) << start;
  }
}

TEST(Tables, TakeOnlyWholeListsForIntegers) {
  std::vector<int64_t> memory;
  const auto integers = [&](const char* text) { return integers_of({Cell::Kind::text, text}, memory); };
  for (const char* text : {"[1, 20]", "[ 1\n 20]", "1 20"}) {
    ASSERT_TRUE(integers(text)) << text;
    EXPECT_EQ(memory, std::vector<int64_t>({1, 20}));
  }
  for (const char* text : {"[1 2 ... 9]", "[1.5]", "[[1], [2]]", "[1, 2", "owl"}) EXPECT_FALSE(integers(text)) << text;
}

}  // namespace
}  // namespace bert::testing
