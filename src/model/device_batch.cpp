#include "model/device_batch.h"

namespace bert {

DeviceBatch DeviceBatch::reserve(Arena& arena, const DeviceTraits& traits, const BatchLimits& limits) {
  const MicroBatchCounts largest = limits.largest();
  const int64_t rows = round_up(largest.tokens, traits.row_multiple);
  const int64_t sentence_rows = limits.sentence_task ? round_up(limits.sequences, traits.row_multiple) : 0;
  const int64_t kept = sentence_rows + round_up(largest.masked_tokens, traits.row_multiple);
  return {.offsets = arena.take(DType::i32, limits.sequences + 1, 1),
          .sequence_keys = arena.take(DType::u64, limits.sequences, 1),
          .tokens = arena.take(DType::i32, rows, 1),
          .positions = arena.take(DType::i32, rows, 1),
          .types = arena.take(DType::i32, rows, 1),
          .row_keys = arena.take(DType::u64, rows, 1),
          .rows_by_token = arena.take(DType::i32, rows, 1),
          .kept_rows = arena.take(DType::i32, kept, 1),
          .kept_row_keys = arena.take(DType::u64, kept, 1),
          .labels = arena.take(DType::i32, kept, 1),
          .max_length = narrow<int32_t>(limits.length),
          .sentence_rows = sentence_rows};
}

DeviceBatch DeviceBatch::sized_for(const MicroBatchCounts& size, int64_t row_multiple) const {
  DeviceBatch sized = *this;
  sized.offsets.rows = size.sequences + 1;
  sized.sequence_keys.rows = size.sequences;
  sized.rows_by_token.rows = size.tokens;
  sized.tokens.rows = sized.positions.rows = sized.types.rows = sized.row_keys.rows =
      round_up(size.tokens, row_multiple);
  sized.sentence_rows = sentence_rows > 0 ? round_up(size.sequences, row_multiple) : 0;
  sized.kept_rows.rows = sized.kept_row_keys.rows = sized.labels.rows =
      sized.sentence_rows + round_up(size.masked_tokens, row_multiple);
  return sized;
}

DeviceBatch DeviceBatch::upload(Backend& backend, const PackedBatch& batch) const {
  const auto require_room = [](int64_t needed, int64_t planned) {
    if (needed > planned) fail("a batch needs {} rows where {} were planned", needed, planned);
  };
  const auto copy = [&](const Tensor& buffer, const auto& values) {
    require_room(std::ssize(values), buffer.rows);
    const Tensor used = buffer.first_rows(std::ssize(values));
    backend.upload(used, values.data());
    return used;
  };
  require_room(batch.max_length, max_length);
  require_room(batch.sentence_rows, sentence_rows);
  require_room(std::ssize(batch.kept_rows) - batch.sentence_rows, masked_rows());
  return {.offsets = copy(offsets, batch.offsets),
          .sequence_keys = copy(sequence_keys, batch.sequence_keys),
          .tokens = copy(tokens, batch.tokens),
          .positions = copy(positions, batch.positions),
          .types = copy(types, batch.types),
          .row_keys = copy(row_keys, batch.row_keys),
          .rows_by_token = copy(rows_by_token, batch.rows_by_token),
          .kept_rows = copy(kept_rows, batch.kept_rows),
          .kept_row_keys = copy(kept_row_keys, batch.kept_row_keys),
          .labels = copy(labels, batch.labels),
          .max_length = batch.max_length,
          .sentence_rows = batch.sentence_rows};
}

}  // namespace bert
