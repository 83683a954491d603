#include "corpus/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "core/errors.h"
#include "core/folders.h"
#include "corpus/earlier_output.h"
#include "data/token_shard.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

bool is_plain_folder(const Path& path) { return is_folder(path) && !is_link(path); }

// A folder comes after what it holds.
std::vector<Path> entries_below(const Path& folder) {
  std::vector<Path> entries;
  for (const Path& entry : list_folder(folder)) {
    if (is_plain_folder(entry)) std::ranges::copy(entries_below(entry), std::back_inserter(entries));
    entries.push_back(entry);
  }
  return entries;
}

void require_only_our_work(const Path& work) {
  const auto refuse = [](const Path& entry) {
    reject(
        "{} is where work in progress would go, but bert_data did not write it. Move it, or give --output another "
        "folder",
        entry.string());
  };
  if (!is_plain_folder(work)) refuse(work);
  for (const Path& entry : entries_below(work)) {
    const std::string name = entry.filename().string();
    const bool is_ours = name.starts_with(".spool-") || name == kTokenizerFolder || is_shard_name(name) ||
                         TokenizerFiles::is_file_name(name);
    if (!is_ours && !is_litter(entry)) refuse(entry);
  }
}

// NFS refuses to remove its leftovers, so they stay, with the folders that hold them.
void empty_work_folder(const Path& work) {
  for (const Path& entry : entries_below(work)) {
    const bool is_held = is_plain_folder(entry) ? !list_folder(entry).empty() : is_litter(entry);
    if (!is_held) fs::remove(entry);
  }
}

void refuse_to_replace_inputs(const std::vector<Path>& earlier, const std::vector<Path>& inputs) {
  std::set<Path> replaced;
  for (const Path& file : earlier) replaced.insert(fs::canonical(file));
  for (const Path& input : inputs) {
    if (!replaced.contains(fs::weakly_canonical(input))) continue;
    reject("{} is read by this command, and its output would replace it. Give --output another folder", input.string());
  }
}

}  // namespace

bool OutputFolder::is_unfinished(const Path& folder) { return is_folder(folder / kUnfinishedMark); }

OutputFolder::OutputFolder(Path folder, FindEarlier find_earlier, bool overwrite, const std::vector<Path>& inputs)
    : folder_(std::move(folder)), find_earlier_(std::move(find_earlier)) {
  try {
    prepare(overwrite, inputs);
  } catch (const fs::filesystem_error& error) {
    const int code = error.code().value();
    if (is_storage_errno(code) && code != EEXIST) cannot_write(folder_, code);
    reject("cannot write in {}: {}. Give --output a folder that you may write in", folder_.string(),
           error.code().message());
  }
}

void OutputFolder::prepare(bool overwrite, const std::vector<Path>& inputs) {
  is_new_ = fs::create_directories(folder_);
  if (const std::vector<Path> earlier = find_earlier_(); !earlier.empty()) {
    refuse_to_replace_inputs(earlier, inputs);
    if (!overwrite && !is_unfinished(folder_)) {
      reject("{} already holds {}. Give --output another folder, or pass --overwrite", folder_.string(),
             earlier.front().lexically_relative(folder_).string());
    }
  }
  // Other errors mean that the file system has no locks. There the run goes on without one.
  lock_ = ::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (::flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(lock_);
    reject("another bert_data is writing in {}. Wait for it, or give --output another folder", folder_.string());
  }
  if (is_present(work_folder())) {
    require_only_our_work(work_folder());
    empty_work_folder(work_folder());
  }
  fs::create_directory(work_folder());
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(work_folder(), ignored);
  if (is_new_) fs::remove(folder_, ignored);  // only if it is empty
  ::close(lock_);
}

void OutputFolder::write(const std::map<std::string, std::string>& contents, const Path& below) const {
  fs::create_directories(work_folder() / below);
  for (const auto& [name, content] : contents) {
    OutputFile file(work_folder() / below / name);
    file.write(content);
    file.finish();
  }
}

void OutputFolder::publish() const {
  // They are listed again, since the user may have put files here during a long run.
  const std::vector<Path> earlier = find_earlier_();
  const Path mark = folder_ / kUnfinishedMark;
  fs::create_directory(mark);
  sync_folder(folder_);
  for (const Path& file : earlier) fs::remove(file);
  // Files move one by one, since a folder that holds an NFS leftover cannot be replaced.
  std::set<Path> changed = {folder_};
  for (const Path& entry : entries_below(work_folder())) {
    if (entry.filename().string().starts_with('.') || is_folder(entry)) continue;
    const Path target = folder_ / entry.lexically_relative(work_folder());
    if (changed.insert(target.parent_path()).second) fs::create_directory(target.parent_path());
    move_path(entry, target);
  }
  for (const Path& folder : changed) sync_folder(folder);
  fs::remove(mark);
}

}  // namespace bert
