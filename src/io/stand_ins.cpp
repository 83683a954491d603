#include "io/stand_ins.h"

#include <string>

#include "core/errors.h"
#include "core/folders.h"
#include "core/text.h"

namespace bert {
namespace {

[[noreturn]] void refuse_pointer(const Path& file, const char* tool, const char* command) {
  reject("{} is a {} pointer, and not the text that it stands for. Run `{}` in its repository", file.string(), tool,
         command);
}

}  // namespace

void refuse_stand_in(const Path& file) {
  constexpr int64_t kMostBytes = 1024;
  if (file.extension() == ".dvc") refuse_pointer(file, "DVC", "dvc pull");
  const InputFile input(file);
  if (input.size() > kMostBytes) return;
  const std::string bytes = input.first_bytes(kMostBytes);
  const std::string_view text = trim(bytes);
  if (text.starts_with("version https://git-lfs.github.com/spec/")) refuse_pointer(file, "Git LFS", "git lfs pull");
  // Where there are no symbolic links, git writes a link's target as the file's content.
  if (text.find("/annex/objects/") != std::string::npos && text.find_first_of(" \n") == std::string::npos) {
    refuse_pointer(file, "git-annex", "git annex get");
  }
  for (const std::string_view answer :
       {"404: Not Found", "Not Found", "Entry not found", "Repository not found", "Invalid username or password."}) {
    if (text != answer) continue;
    reject("{} holds only '{}', a server's answer to a download that failed. Download it again", file.string(), answer);
  }
}

void require_real_file(const Path& file) {
  // Opening a file that cannot be seen gives the reason.
  if (is_file(file) || !is_present(file)) return refuse_stand_in(file);
  std::error_code not_a_link;
  if (std::filesystem::read_symlink(file, not_a_link).string().find("/annex/objects/") != std::string::npos) {
    refuse_pointer(file, "git-annex", "git annex get");
  }
  // Opening a pipe could wait for ever, and its start would be gone once the layout had been judged.
  reject("INPUT: {} is a pipe, a device or a broken link. Save the text in a file, or pipe it in and give - as INPUT",
         file.string());
}

bool is_fetched_dvc_pointer(const Path& file) {
  return file.extension() == ".dvc" && is_present(Path(file).replace_extension());
}

}  // namespace bert
