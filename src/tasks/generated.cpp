#include "tasks/generated.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "data/block_source.h"
#include "data/masker.h"

namespace bert {
namespace {

constexpr int64_t kBlocks = 1024;
constexpr int64_t kBlockTokens = 8192;  // a reader holds two windows of blocks, whatever the global batch
// BERT's id. Which one hardly matters, but one token on so many rows decides the time of the embeddings' backward.
constexpr int32_t kMaskToken = 103;

// BERT's 15% is taken at its recipe's bounds of 20 in 128 tokens and 80 in 512. The first token is never masked.
int64_t masked_count(const PhaseConfig& phase) {
  const int64_t length = phase.sequence_length;
  const bool is_usual = phase.mask_shares.predicted == MaskShares().predicted;
  const int64_t count = is_usual ? length * 20 / 128 : Masker::predictions(length, phase.mask_shares);
  return std::max<int64_t>(1, std::min(count, length - 1));
}

class GeneratedRows final : public BlockSource {
 public:
  GeneratedRows(const Config& config, const PhaseConfig& phase)
      : key_(child_key(config.seed, phase.number)),
        vocab_size_(narrow<int32_t>(config.model.vocab_size)),
        block_rows_(ceil_div(kBlockTokens, phase.sequence_length)),
        masked_(masked_count(phase)),
        shares_(phase.mask_shares),
        has_labels_(phase.sentence_task != SentenceTask::none),
        types_(phase.sequence_length) {
    if (has_labels_ && config.model.type_vocab_size > 1) {
      std::fill(types_.begin() + (phase.sequence_length + 1) / 2, types_.end(), 1);
    }
  }

  int64_t rows() const { return kBlocks * block_rows_; }
  std::vector<int64_t> block_sizes() const override {
    std::vector<int64_t> sizes(kBlocks, block_rows_);
    return sizes;
  }

  Samples read_block(int64_t block, uint64_t /*epoch_key*/) const override {
    const int64_t length = std::ssize(types_);
    RandomStream random(child_key(key_, block));
    std::vector<int32_t> tokens(length), positions(masked_), true_ids(masked_);
    Samples samples;
    samples.reserve(block_rows_ * Sample::record_words(length, masked_));
    for (int64_t row = 0; row < block_rows_; ++row) {
      for (int32_t& token : tokens) token = random.below(vocab_size_);
      // One position from each of equal stretches, so that they are distinct and in order. The first token is [CLS].
      const int64_t first = length > 1 ? 1 : 0;
      const auto stretch = [&](int64_t index) { return narrow<int32_t>(first + index * (length - first) / masked_); };
      for (int64_t i = 0; i < masked_; ++i) {
        positions[i] = random.between(stretch(i), stretch(i + 1) - 1);
        true_ids[i] = std::exchange(tokens[positions[i]], stand_in(tokens[positions[i]], random));
      }
      samples.add(tokens, types_, positions, true_ids, has_labels_ ? random.below(2) : 0);
    }
    return samples;
  }

 private:
  int32_t stand_in(int32_t token, RandomStream& random) const {
    const MaskShares::Fate fate = shares_.draw_fate(random);
    if (fate == MaskShares::Fate::masked) return std::min(kMaskToken, vocab_size_ - 1);
    return fate == MaskShares::Fate::kept ? token : random.below(vocab_size_);
  }

  uint64_t key_;
  int32_t vocab_size_;
  int64_t block_rows_;
  int64_t masked_;  // in each row
  MaskShares shares_;
  bool has_labels_;
  std::vector<int32_t> types_;  // the same in every row
};

class Generated final : public Task {
 public:
  Generated(const Config& config, const PhaseConfig& phase)
      : rows_(config, phase),
        summary_{.samples = rows_.rows(),
                 .description = fmt::format("generated rows of {} tokens", phase.sequence_length),
                 .fingerprint = "generated",
                 .limits = {.length = phase.sequence_length,
                            .predictions = masked_count(phase),
                            .sentence_task = phase.sentence_task != SentenceTask::none}} {}

  const Summary& summary() const override { return summary_; }
  Mixture training_data() const override { return unmixed(rows_); }
  std::optional<NamedValues> evaluate(Evaluator& /*evaluator*/) override { return NamedValues(); }

 private:
  GeneratedRows rows_;
  Summary summary_;
};

}  // namespace

std::shared_ptr<Task> open_generated(const Config& config, const PhaseConfig& phase) {
  return std::make_shared<Generated>(config, phase);
}

}  // namespace bert
