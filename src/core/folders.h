// Looking into folders and renaming what is there. A fault of the file system is retried, and is never taken for an
// absent file.
#pragma once

#include <vector>

#include "core/files.h"

namespace bert {

// Whether anything has this name, a broken link included.
bool is_present(const Path& path);
bool is_link(const Path& path);
bool is_writable_folder(const Path& path);
// Absolute, with its links resolved and no final slash. It need not exist.
Path real_path(const Path& path);
// The path made absolute, or else the nearest one above it that leads somewhere.
Path nearest_present(const Path& path);
// Whether `path` is `folder` or lies below it, by any route of links.
bool lies_within(const Path& path, const Path& folder);

// Sorted, with hidden files. A folder that does not exist has none.
std::vector<Path> list_folder(const Path& folder);
// Everything at any depth but folders and litter, by its path within `folder`. No link is followed.
std::vector<Path> relative_files_in(const Path& folder);

// What a file system or a desktop leaves in folders, and nobody misses. NFS keeps a removed file as .nfsNNNN for as
// long as some process has it open.
bool is_litter(const Path& path);

// Where a module that this program loads at run time lies, in a build or an installation.
Path module_path(const char* file_name);

// rename(), which also succeeds where a network file system did the work and lost the reply.
void move_path(const Path& from, const Path& to);

}  // namespace bert
