#include "io/file_search.h"

#include <dirent.h>
#include <glob.h>
#include <sys/stat.h>

#include <cerrno>
#include <map>

#include "core/errors.h"
#include "core/folders.h"
#include "core/log.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

// `visited` ends loops of symbolic links.
void add_folder(const Path& folder, std::vector<Path>& files, std::set<Path>& visited) {
  Path real;
  with_retries([&] { real = fs::canonical(folder); });
  if (!visited.insert(real).second) return;
  for (const Path& entry : list_folder(folder)) {
    // Hidden files include macOS's "._" companions and rsync's unfinished copies.
    if (entry.filename().string().starts_with('.')) continue;
    is_folder(entry) ? add_folder(entry, files, visited) : files.push_back(entry);
  }
}

// glob() takes a call that fails for a name that does not match. So it is given calls that note their errors here,
// by path if they know it.
thread_local std::map<std::string, int> glob_errors;

void note_glob_error(const char* path) {
  if (const int error = errno; error == EACCES || is_storage_errno(error)) glob_errors.emplace(path, error);
}

template <Links kLinks>
int stat_for_glob(const char* path, struct stat* status) {
  const int result = kLinks == Links::followed ? ::stat(path, status) : ::lstat(path, status);
  if (result != 0) note_glob_error(path);
  return result;
}

void* open_for_glob(const char* path) {
  DIR* const folder = ::opendir(path);
  if (folder == nullptr) note_glob_error(path);
  return folder;
}

dirent* read_for_glob(void* folder) {
  errno = 0;
  dirent* const entry = ::readdir(static_cast<DIR*>(folder));
  if (entry == nullptr && errno != 0) note_glob_error("");
  return entry;
}

std::set<Path> expand_glob(const Path& pattern) {
  glob_t found{};
  found.gl_opendir = open_for_glob;
  found.gl_readdir = read_for_glob;
  found.gl_closedir = [](void* folder) { ::closedir(static_cast<DIR*>(folder)); };
  found.gl_stat = stat_for_glob<Links::followed>;
  found.gl_lstat = stat_for_glob<Links::as_they_are>;
  glob_errors.clear();
  std::set<Path> matches;
  if (glob(pattern.c_str(), GLOB_BRACE | GLOB_ALTDIRFUNC, nullptr, &found) == 0) {
    matches.insert(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  for (const auto& [path, error] : glob_errors) {
    // A folder such as lost+found may be closed to the user, and that need not stop the work.
    if (error != EACCES || matches.empty()) cannot_read(path.empty() ? pattern : Path(path), error);
    log::warn("{} was not searched for {}. Check its permissions", path, pattern.string());
  }
  return matches;
}

}  // namespace

std::set<Path> matches_of(const Path& pattern, const std::string& place) {
  if (is_file(pattern) || is_folder(pattern)) return {pattern};
  std::set<Path> matches;
  with_retries([&] { matches = expand_glob(pattern); });
  if (!matches.empty()) return matches;
  reject("{}: nothing is at {}. {}", place, pattern.string(),
         pattern.string().find('\\') != std::string::npos
             ? "Write paths with forward slashes"
             : fmt::format("Correct the path; a relative one starts at {}", fs::current_path().string()));
}

std::vector<Path> files_below(const Path& folder, const std::string& place) {
  std::vector<Path> files;
  std::set<Path> visited;
  try {
    add_folder(folder, files, visited);
  } catch (const AccessDenied& error) {
    reject("{}: {}", place, error.what());
  }
  return files;
}

void remove_repeats(std::vector<Path>& files) {
  std::set<Path> seen;
  std::vector<Path> unique;
  for (const Path& file : files) {
    if (seen.insert(fs::absolute(file).lexically_normal()).second) unique.push_back(file);
  }
  files = std::move(unique);
}

}  // namespace bert
