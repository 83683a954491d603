#include "corpus/text/text_form.h"

#include <algorithm>

#include "core/errors.h"
#include "corpus/text/file_names.h"

namespace bert {

std::string TextForm::describe() const {
  const std::string marks = wrapping ? kWrappingNames.at(static_cast<size_t>(*wrapping)) : "";
  if (!layout) return marks + ", without their marks";
  const auto index = static_cast<size_t>(*layout);
  return fmt::format("{}{}--layout {} ({})", marks, wrapping ? " in " : "", kLayoutNames.at(index),
                     kLayoutMeanings.at(index));
}

TextForm judge_text(const TextInput& input, const Path& path) {
  const TextChunk first = require_unicode_text(path);
  const std::string& start = first.text;
  if (input.layout == TextLayout::jsonl || (!input.layout && starts_as_json_lines(start))) {
    return {TextLayout::jsonl, detect_wrapping_in_json(start)};
  }
  TextForm form{input.layout, detect_wrapping(start)};
  if (form.wrapping != Wrapping::doc_tags) form.doubt = recognise_not_prose(start);
  if (!form.doubt && is_named_as_table(path)) form.doubt = kTable;
  if (input.layout) return form;
  if (form.doubt) {
    reject("{} is {}, not prose. {}. If it is prose after all, pass --layout", path.string(), form.doubt->what,
           form.doubt->remedy);
  }
  if (!form.wrapping) form.layout = detect_layout(path, input.files.size() > 1, first);
  return form;
}

TextChunk require_unicode_text(const Path& path) {
  TextChunk start;
  LineReader({path}, 64 << 10).next(start);
  const int64_t invalid = start.invalid_bytes;
  if (invalid == 0 && start.text.find('\0') == std::string::npos) return start;
  const int64_t size = std::ssize(start.text) + invalid;
  const int64_t zeros = std::ranges::count(start.text, '\0');
  const int64_t non_ascii = std::ranges::count_if(start.text, [](unsigned char byte) { return byte >= 0xC0; });
  // Scraped text has a stray byte here and there. In a wrong encoding, most of what is not ASCII is invalid.
  const bool is_mostly_invalid = invalid >= 16 && invalid > non_ascii && 1000 * invalid >= size;
  if (!is_mostly_invalid && (zeros < 8 || 25 * zeros <= size)) return start;
  reject(
      "{} is not a text file in UTF-8, UTF-16 or UTF-32: {} of its first {} bytes are invalid or zero. Leave it "
      "out, or convert it with iconv -f ENCODING -t UTF-8, naming its encoding, such as GBK or WINDOWS-1252",
      path.string(), invalid + zeros, size);
}

}  // namespace bert
