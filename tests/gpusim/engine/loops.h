// Finds which of a kernel's instructions lie in loops, so that the profile can count them apart.
#pragma once

#include <vector>

#include "engine/kernel.h"

namespace gpusim {

// For each instruction, whether control can come back to it. A backward branch alone does not show that, since the
// compiler also jumps back from code that it has moved out of line.
std::vector<bool> find_loops(const Kernel& kernel);

}  // namespace gpusim
