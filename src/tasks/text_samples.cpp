#include "tasks/text_samples.h"

#include "core/progress.h"
#include "tasks/earlier_run.h"

namespace bert {

TextSamples::TextSamples(const Config& config, const Tokenizer& tokenizer, const char* data)
    : config_(config),
      tokenizer_(tokenizer),
      data_(data),
      template_(tokenizer.sequence_template().with_type_count(config.model.type_vocab_size)),
      unknown_(tokenizer) {}

int64_t TextSamples::add(const LabelledText& row, int32_t label) {
  std::vector<int32_t> first = tokenizer_.encode(row.first);
  std::vector<int32_t> second = tokenizer_.encode(row.second.value_or(""));
  const size_t room = config_.phases[0].sequence_length -
                      template_.special_count(row.second ? SequenceForm::pair : SequenceForm::single);
  unknown_.add(first);
  unknown_.add(second);
  cut_.add(first.size() + second.size(), room);
  while (first.size() + second.size() > room) (first.size() > second.size() ? first : second).pop_back();
  const TokenSequence sequence = template_.build(first, row.second ? std::optional(std::span(second)) : std::nullopt);
  samples_.add(sequence.tokens, sequence.types, {}, {}, label);
  progress::tick();
  return samples_.size() - 1;
}

Samples TextSamples::finish() {
  if (!has_finished(config_)) {
    unknown_.warn(data_);
    cut_.tell(fmt::format("examples of {}", data_), "sequence_length", config_.phases[0].sequence_length);
  }
  return std::move(samples_);
}

}  // namespace bert
