#include "core/folders.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

namespace bert {

bool is_present(const Path& path) { return status_of_path(path, Links::as_they_are).has_value(); }

bool is_link(const Path& path) {
  const auto status = status_of_path(path, Links::as_they_are);
  return status && S_ISLNK(status->st_mode);
}

bool is_writable_folder(const Path& path) {
  bool is_writable = false;
  with_retries([&] {
    is_writable = ::access(path.c_str(), W_OK | X_OK) == 0;
    if (!is_writable && is_storage_errno(errno)) cannot_read(path, errno);
  });
  return is_writable && is_folder(path);
}

Path real_path(const Path& path) {
  return (std::filesystem::weakly_canonical(std::filesystem::absolute(path)) / "").parent_path();
}

Path nearest_present(const Path& path) {
  Path existing = std::filesystem::absolute(path);
  while (!status_of_path(existing)) existing = existing.parent_path();
  return existing;
}

bool lies_within(const Path& path, const Path& folder) {
  if (!status_of_path(path) || !status_of_path(folder)) return false;
  Path inner;
  Path outer;
  with_retries([&] {
    inner = std::filesystem::canonical(path);
    outer = std::filesystem::canonical(folder);
  });
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> entries;
  with_retries([&] {
    entries.clear();
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      entries.push_back(entry->path());
    }
    if (error && error.value() != ENOENT && error.value() != ENOTDIR) cannot_read(folder, error.value());
  });
  std::ranges::sort(entries);
  return entries;
}

std::vector<Path> relative_files_in(const Path& folder) {
  std::vector<Path> files;
  for (const Path& path : list_folder(folder)) {
    if (is_litter(path)) continue;
    if (is_link(path) || !is_folder(path)) {
      files.push_back(path.filename());
      continue;
    }
    for (const Path& file : relative_files_in(path)) files.push_back(path.filename() / file);
  }
  return files;
}

bool is_litter(const Path& path) {
  const std::string name = path.filename().string();
  return name.starts_with(".nfs") || name.starts_with(".fuse_hidden") || name == ".DS_Store";
}

Path module_path(const char* file_name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / file_name;
}

void move_path(const Path& from, const Path& to) {
  with_retries([&] {
    if (std::rename(from.c_str(), to.c_str()) == 0) return;
    const int reason = errno;
    if (is_present(from) || !is_present(to)) cannot_write(to, reason);
  });
}

}  // namespace bert
