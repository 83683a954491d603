#include "corpus/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <set>

#include "core/errors.h"
#include "data/shard.h"

namespace bert {

namespace fs = std::filesystem;

OutputFolder::OutputFolder(Path folder, IsOurs is_ours, bool overwrite)
    : folder_(std::move(folder)), is_ours_(std::move(is_ours)) {
  try {
    prepare(overwrite);
  } catch (const fs::filesystem_error& error) {
    reject("cannot write in {}: {}. Give --output a folder that you may write in", folder_.string(),
           error.code().message());
  }
}

void OutputFolder::prepare(bool overwrite) {
  is_new_ = fs::create_directories(folder_);
  if (const std::vector<Path> earlier = our_entries();
      !earlier.empty() && !overwrite && !is_folder(folder_ / kUnfinishedMark)) {
    reject("{} already holds {}. Give --output another folder, or pass --overwrite", folder_.string(),
           earlier.front().filename().string());
  }
  // Other errors mean that the file system has no locks. There the run goes on without one.
  lock_ = ::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (::flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(lock_);
    reject("another bert_data is writing in {}. Wait for it, or give --output another folder", folder_.string());
  }
  fs::remove_all(work_folder());
  fs::create_directory(work_folder());
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(work_folder(), ignored);
  if (is_new_) fs::remove(folder_, ignored);  // only if it is empty
  ::close(lock_);
}

std::vector<Path> OutputFolder::our_entries() const {
  std::vector<Path> entries;
  for (const Path& entry : std::set<Path>(fs::directory_iterator(folder_), {})) {
    if (is_ours_(entry.filename().string())) entries.push_back(entry);
  }
  return entries;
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
  const Path mark = folder_ / kUnfinishedMark;
  fs::create_directory(mark);
  sync_folder(folder_);
  for (const Path& entry : our_entries()) fs::remove_all(entry);
  for (const Path& entry : std::set<Path>(fs::directory_iterator(work_folder()), {})) {
    if (!entry.filename().string().starts_with('.')) fs::rename(entry, folder_ / entry.filename());
  }
  sync_folder(folder_);
  fs::remove(mark);
}

}  // namespace bert
