// Which tags a tagging head has, given the data and the starting model.
#pragma once

#include "tasks/tagging/tagged_sentences.h"

namespace bert {

struct TagChoice {
  // The starting model's tags are taken if they cover those of `training`, so that its head is kept.
  static TagChoice make(const Config& config, const TaggedSentences& training, const TaggedSentences& held_out);

  Names of_head;
  Names all;  // those, and then any that only the held-out sentences have
};

}  // namespace bert
