// Recognises what a clone or a download leaves in place of a file that it did not fetch.
#pragma once

#include "core/files.h"

namespace bert {

// Refuses a pointer of Git LFS, git-annex or DVC, and a server's one-line error. It reads only small files.
void refuse_stand_in(const Path& file);

// The same, and also refuses a broken link, a pipe or a device.
void require_real_file(const Path& file);

// Whether this is DVC's note on a file or folder that lies beside it.
bool is_fetched_dvc_pointer(const Path& file);

}  // namespace bert
