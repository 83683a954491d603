#include "tokenizer/sequence_template.h"

#include <algorithm>
#include <utility>

namespace bert {

SequenceTemplate::SequenceTemplate(std::vector<Part> single, std::vector<Part> pair)
    : single_(std::move(single)), pair_(std::move(pair)) {}

SequenceTemplate SequenceTemplate::bert(int32_t cls, int32_t sep) {
  return {{{cls, 0}, {kFirst, 0}, {sep, 0}}, {{cls, 0}, {kFirst, 0}, {sep, 0}, {kSecond, 1}, {sep, 1}}};
}

SequenceTemplate SequenceTemplate::roberta(int32_t cls, int32_t sep) {
  return {{{cls}, {kFirst}, {sep}}, {{cls}, {kFirst}, {sep}, {sep}, {kSecond}, {sep}}};
}

TokenSequence SequenceTemplate::build(Segment first, std::optional<Segment> second) const {
  TokenSequence sequence;
  build(first, second, sequence);
  return sequence;
}

void SequenceTemplate::build(Segment first, std::optional<Segment> second, TokenSequence& sequence) const {
  sequence.tokens.clear();
  sequence.types.clear();
  for (const Part& part : second ? pair_ : single_) {
    const Segment tokens = part.id == kFirst    ? first
                           : part.id == kSecond ? second.value_or(Segment())
                                                : Segment(&part.id, 1);
    sequence.tokens.insert(sequence.tokens.end(), tokens.begin(), tokens.end());
    sequence.types.resize(sequence.tokens.size(), part.type);
  }
}

int64_t SequenceTemplate::special_count(SequenceForm form) const {
  return std::ranges::count_if(parts(form), [](const Part& part) { return part.id >= 0; });
}

int64_t SequenceTemplate::start_of_single() const {
  return std::ranges::find(single_, kFirst, &Part::id) - single_.begin();
}

int64_t SequenceTemplate::start_of_second(int64_t first_size) const {
  // Each part before it is one token, except the one that stands for the first segment.
  return std::ranges::find(pair_, kSecond, &Part::id) - pair_.begin() - 1 + first_size;
}

int64_t SequenceTemplate::type_count(SequenceForm form) const {
  return int64_t{1} + std::ranges::max(parts(form), {}, &Part::type).type;
}

SequenceTemplate SequenceTemplate::with_type_count(int64_t count) const {
  SequenceTemplate result = *this;
  for (std::vector<Part>* list : {&result.single_, &result.pair_}) {
    for (Part& part : *list) part.type = static_cast<int32_t>(std::clamp<int64_t>(count - 1, 0, part.type));
  }
  return result;
}

bool SequenceTemplate::adds(int32_t id) const {
  return std::ranges::count(single_, id, &Part::id) + std::ranges::count(pair_, id, &Part::id) > 0;
}

}  // namespace bert
