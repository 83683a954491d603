#include "corpus/sample_statistics.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

namespace bert {
namespace {

double percent(int64_t part, int64_t whole) {
  return 100 * static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

}  // namespace

std::string Histogram::render() const {
  if (counts_.empty()) return "none\n";
  std::map<int64_t, int64_t> bins;  // by their last length
  int64_t total = 0;
  int64_t sum = 0;
  for (const auto& [length, count] : counts_) {
    bins[static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)))] += count;
    total += count;
    sum += length * count;
  }
  std::string text = fmt::format("mean {:.1f}, from {} to {}\n", static_cast<double>(sum) / static_cast<double>(total),
                                 std::ranges::min_element(counts_)->first, std::ranges::max_element(counts_)->first);
  for (const auto& [last, count] : bins) {
    text += fmt::format("  {:>6} to {:<6} {:5.1f}% {}\n", last / 2 + 1, last, percent(count, total),
                        std::string(40 * count / total, '#'));
  }
  return text;
}

void SampleStatistics::add(Sample sample) {
  lengths_.add(sample.length());
  ++samples_;
  tokens_ += sample.length();
  masked_ += sample.masked_count();
  negatives_ += sample.sentence_label();
  for (int32_t i = 0; i < sample.masked_count(); ++i) {
    const int32_t shown = sample.tokens()[sample.masked_positions()[i]];
    ++(shown == sample.masked_ids()[i] ? kept_ : replacements_[shown]);
  }
}

std::string SampleStatistics::render(std::optional<int32_t> mask_id, bool has_labels) const {
  std::string text = "sequence lengths: " + lengths_.render();
  if (masked_ > 0) {
    int64_t masks = 0;
    for (const auto& [id, count] : replacements_) {
      if (id == mask_id.value_or(id)) masks = std::max(masks, count);
    }
    text += fmt::format("masked: {:.2f}% of the tokens, of which {:.2f}% [MASK], {:.2f}% kept, {:.2f}% random\n",
                        percent(masked_, tokens_), percent(masks, masked_), percent(kept_, masked_),
                        percent(masked_ - masks - kept_, masked_));
  }
  if (has_labels)
    text += fmt::format("label 1: {:.2f}% of the sequences, whose second part does not follow the first\n",
                        percent(negatives_, samples_));
  return text;
}

}  // namespace bert
