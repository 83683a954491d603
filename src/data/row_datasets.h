// The names of the datasets in shards whose rows are finished sequences.
#pragma once

namespace bert {

constexpr const char* kTokens = "input_ids";
constexpr const char* kMask = "input_mask";
constexpr const char* kTypes = "segment_ids";
constexpr const char* kMaskedPositions = "masked_lm_positions";
constexpr const char* kMaskedIds = "masked_lm_ids";
constexpr const char* kLabels = "next_sentence_labels";
constexpr const char* kPackedLengths = "packed_input_len";
constexpr const char* kPackedMasked = "packed_masked_lm_len";
constexpr const char* kAttentionMask = "attention_masks";
constexpr const char* kSpecialMask = "special_tokens_masks";

}  // namespace bert
