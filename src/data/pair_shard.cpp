#include "data/pair_shard.h"

#include <algorithm>

#include "core/errors.h"
#include "data/row_datasets.h"
#include "data/token_shard.h"

namespace bert {
namespace {

constexpr const char* kPairFormat = "bert_pretrain pairs";
constexpr int64_t kPairShardVersion = 1;

}  // namespace

bool is_pair_shard(const Hdf5File& file) {
  if (file.attribute("format") != kPairFormat) return false;
  require_readable_version(file, kPairShardVersion);
  return true;
}

void PairShardShape::add(const StoredPair& pair) {
  ++rows;
  width = std::max(width, std::ssize(pair.sequence.tokens));
  predictions = std::max(predictions, std::ssize(pair.masked_positions));
}

void PairShardWriter::Rows::add(const std::vector<int32_t>& row) {
  values.insert(values.end(), row.begin(), row.end());
  values.insert(values.end(), width - row.size(), 0);
}

PairShardWriter::PairShardWriter(const Path& path, const TokenizerFiles& tokenizer, const PairShardShape& shape)
    : file_(path), shape_(shape) {
  using enum Hdf5Writer::Type;
  write_stamp(file_, kPairFormat, kPairShardVersion, tokenizer);
  const auto create = [&](const char* dataset, Hdf5Writer::Type type, std::vector<int64_t> row_shape) {
    datasets_.push_back({dataset, row_shape.empty() ? 1 : row_shape[0]});
    row_shape.insert(row_shape.begin(), shape.rows);
    file_.create(dataset, type, row_shape);
  };
  const Hdf5Writer::Type id_type = tokenizer.vocab_size <= 1 << 16 ? uint16 : int32;
  create(kTokens, id_type, {shape.width});
  create(kMask, uint8, {shape.width});
  create(kTypes, uint8, {shape.width});
  create(kLabels, uint8, {});
  if (!shape.is_masked) return;
  create(kMaskedPositions, shape.width <= 1 << 16 ? uint16 : int32, {shape.predictions});
  create(kMaskedIds, id_type, {shape.predictions});
}

void PairShardWriter::add(const StoredPair& pair) {
  constexpr size_t kHeldTokens = 1 << 18;
  if (++added_ > shape_.rows || std::ssize(pair.sequence.tokens) > shape_.width ||
      std::ssize(pair.masked_positions) > shape_.predictions) {
    reject("the input of {} changed while it was read. Run the command again", file_.path().filename().string());
  }
  ones_.resize(pair.sequence.tokens.size(), 1);
  const std::vector<int32_t> label = {pair.label};
  const std::vector<int32_t>* const rows[] = {&pair.sequence.tokens,  &ones_,          &pair.sequence.types, &label,
                                              &pair.masked_positions, &pair.masked_ids};
  for (size_t i = 0; i < datasets_.size(); ++i) datasets_[i].add(*rows[i]);
  if (datasets_[0].values.size() >= kHeldTokens) flush();
}

void PairShardWriter::flush() {
  if (added_ == written_) return;
  for (Rows& rows : datasets_) {
    file_.write_rows(rows.dataset, written_, added_ - written_, rows.values.data(), Hdf5Writer::Type::int32);
    rows.values.clear();
  }
  written_ = added_;
}

void PairShardWriter::finish() {
  flush();
  file_.finish();
}

}  // namespace bert
