#include "corpus/commands.h"

#include <algorithm>

#include "cluster/threads.h"
#include "core/log.h"

namespace bert {

int Conversion::count_threads(const World& world) const {
  constexpr int kMost = 48;  // each needs some memory, and a disk would not keep up with more
  const int settled = settle_threads(world, threads).threads;
  return threads ? settled : std::min(settled, kMost);
}

TokenizerFiles TokenizerChoice::load() const {
  TokenizerFiles files = TokenizerFiles::load(path, options);
  for (const std::string& warning : files.warnings) log::warn("{}", warning);
  return files;
}

}  // namespace bert
