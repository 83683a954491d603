#include "corpus/text/text_input.h"

#include <algorithm>

#include "core/errors.h"
#include "io/file_search.h"
#include "io/line_reader.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

// The absolute path with a final slash, so that it is a prefix of every path below it and of no other.
std::string full_name(const Path& path) {
  std::error_code ignored;
  return (fs::weakly_canonical(fs::absolute(path, ignored), ignored) / "").string();
}

}  // namespace

void TextInput::find_files(const std::vector<std::string>& paths, const Path& output,
                           const std::function<bool(const Path&)>& is_not_text) {
  const auto is_written = [written = full_name(output)](const Path& path) {
    return full_name(path).starts_with(written);
  };
  for (const std::string& path : paths) {
    const size_t before = files.size();
    for (const Path& match : matches_of(path, "INPUT")) {
      if (!is_folder(match)) {
        files.push_back(match);
        continue;
      }
      const bool is_in_output = is_written(match);
      for (const Path& file : files_below(match, "INPUT")) {
        if (is_not_text && is_not_text(file)) continue;
        if (is_in_output || !is_written(file)) files.push_back(file);
      }
    }
    if (files.size() == before) reject("INPUT: {} holds no file. Give text files, or a folder of them", path);
  }
  remove_repeats(files);
  for (const Path& file : files) {
    // Opening a pipe could wait for ever, and its start would be gone once the layout had been judged.
    if (!is_file(file))
      reject("INPUT: {} is a pipe, a device or a broken link. Save the text in a file", file.string());
  }
}

void require_unicode_text(const Path& path) {
  TextChunk start;
  LineReader({path}, 64 << 10).next(start);
  const int64_t invalid = start.invalid_bytes;
  const int64_t size = std::ssize(start.text) + invalid;
  const int64_t zeros = std::ranges::count(start.text, '\0');
  const int64_t non_ascii = std::ranges::count_if(start.text, [](unsigned char byte) { return byte >= 0xC0; });
  // Scraped text has a stray byte here and there. In a wrong encoding, most of what is not ASCII is invalid.
  const bool is_mostly_invalid = invalid >= 16 && invalid > non_ascii && 1000 * invalid >= size;
  if (!is_mostly_invalid && (zeros < 8 || 25 * zeros <= size)) return;
  reject(
      "{} is not a text file in UTF-8, UTF-16 or UTF-32: {} of its first {} bytes are invalid or zero. Leave it "
      "out, or convert it with iconv -f ENCODING -t UTF-8, naming its encoding, such as GBK or WINDOWS-1252",
      path.string(), invalid + zeros, size);
}

void require_text(bool has_text) {
  if (!has_text) reject("the input holds no text. Check the paths, and --text-field for JSON Lines");
}

}  // namespace bert
