#include "tasks/text_samples.h"

#include "core/progress.h"

namespace bert {

TextSamples::TextSamples(const Config& config, const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      length_(config.phases[0].sequence_length),
      template_(tokenizer.sequence_template().with_type_count(config.model.type_vocab_size)),
      unknown_(tokenizer) {}

int64_t TextSamples::add(const LabelledText& row, int32_t label) {
  std::vector<int32_t> first = tokenizer_.encode(row.first);
  std::vector<int32_t> second = tokenizer_.encode(row.second.value_or(""));
  const size_t room = length_ - template_.special_count(row.second ? SequenceForm::pair : SequenceForm::single);
  unknown_.add(first);
  unknown_.add(second);
  cut_.add(first.size() + second.size(), room);
  while (first.size() + second.size() > room) (first.size() > second.size() ? first : second).pop_back();
  const TokenSequence sequence = template_.build(first, row.second ? std::optional(std::span(second)) : std::nullopt);
  samples_.add(sequence.tokens, sequence.types, {}, {}, label);
  progress::tick();
  return samples_.size() - 1;
}

void TextSamples::tell_of_losses(const char* data) const {
  unknown_.warn(data);
  cut_.tell(fmt::format("examples of {}", data), "sequence_length", length_);
}

}  // namespace bert
