#include "engine/loops.h"

namespace gpusim {
namespace {

using Edges = std::vector<std::vector<uint32_t>>;

Edges successors(const Kernel& kernel) {
  Edges next(kernel.code.size() + 1);
  for (uint32_t position = 0; position < kernel.code.size(); ++position) {
    const Instruction& instruction = kernel.code[position];
    const Flow flow = instruction.flow;
    if (flow == Flow::kBranch) next[position].push_back(kernel.labels[instruction.immediate]);
    if (flow == Flow::kJumpTable) {
      for (const uint32_t label : kernel.jump_tables[instruction.immediate]) {
        next[position].push_back(kernel.labels[label]);
      }
    }
    const bool leaves = flow == Flow::kBranch || flow == Flow::kJumpTable || flow == Flow::kExit;
    if (!leaves || instruction.guard != kNoReg) next[position].push_back(position + 1);
  }
  return next;
}

// In one step or more.
std::vector<bool> reachable(const Edges& edges, uint32_t start) {
  std::vector<bool> reached(edges.size());
  for (std::vector<uint32_t> open = {start}; !open.empty();) {
    const uint32_t from = open.back();
    open.pop_back();
    for (const uint32_t to : edges[from]) {
      if (!reached[to]) open.push_back(to);
      reached[to] = true;
    }
  }
  return reached;
}

}  // namespace

std::vector<bool> find_loops(const Kernel& kernel) {
  const Edges next = successors(kernel);
  Edges previous(next.size());
  for (uint32_t from = 0; from < next.size(); ++from) {
    for (const uint32_t to : next[from]) previous[to].push_back(from);
  }
  std::vector<bool> in_loop(kernel.code.size());
  for (uint32_t from = 0; from < in_loop.size(); ++from) {
    for (const uint32_t to : next[from]) {
      if (to > from || in_loop[from]) continue;
      const std::vector<bool> after = reachable(next, from);
      const std::vector<bool> before = reachable(previous, from);
      for (size_t i = 0; i < in_loop.size(); ++i) in_loop[i] = in_loop[i] || (after[i] && before[i]);
    }
  }
  return in_loop;
}

}  // namespace gpusim
