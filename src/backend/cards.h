// The GPUs whose rates are known, and finding one by its name. This needs no CUDA, so that a dry run can plan for a
// card that it cannot see.
#pragma once

#include <string_view>

#include "backend/precision.h"

namespace bert {

struct Card {
  // In FLOP/s, or 0 for a precision that it lacks.
  double peak_flops(Precision precision) const;

  const char* name;         // its first word is the family
  const char* other_words;  // that the driver's name for it may have
  int generation;           // 80 for sm_80
  int multiprocessors;
  double memory_gib;  // about what the driver reports, which is less than the name says
  // These four are from NVIDIA's data sheets, without sparsity.
  double memory_gb_per_second;
  double fp32_tflops;
  double tf32_tflops;
  double sixteen_bit_tflops;
  // Assumed: what a large product sustains of the peak. It is least where the power limit lowers the clock.
  double product_share;
};

// By the driver's name for it. Null if it is not in the table, or is only a MIG slice of one that is.
const Card* find_card(std::string_view driver_name);

// By a name as people type it: h100, A100-80GB, "Tesla V100-SXM2-32GB". Where no form is named, it is SXM. A name that
// is unknown or ambiguous is refused, with the blame on `place` and a list of the choices.
const Card& parse_card(std::string_view text, std::string_view place);

}  // namespace bert
