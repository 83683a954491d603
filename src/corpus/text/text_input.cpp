#include "corpus/text/text_input.h"

#include "core/errors.h"
#include "io/file_search.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

// With a final slash, so that what lies below it starts with it.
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

void require_text(bool has_text) {
  if (!has_text) reject("the input holds no text. Check the paths, and --text-field for JSON Lines");
}

}  // namespace bert
