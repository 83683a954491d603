// Which build of the programs this is.
#pragma once

namespace bert {

extern const char* const kBuildVersion;
// It ends in -dirty if the source had been edited, and is empty outside a checkout. cmake/commit.cmake defines it.
extern const char* const kBuildCommit;

}  // namespace bert
