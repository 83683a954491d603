// Makes documents of rows that another program has already turned into ids.
#pragma once

#include <cstdint>
#include <vector>

#include "corpus/text/verbatim.h"
#include "tokenizer/bulk_encoder.h"

namespace bert {

// [CLS], [SEP] and padding, or what the tokenizer has in their places.
bool is_added_to_sequences(const Tokenizer& tokenizer, int32_t id);

// Shards hold no [CLS], [SEP] or padding, since those are added as sequences are drawn. So they are dropped, and end a
// document where they stand inside a row, as they do in packed rows. Each thread needs its own.
class IdRowSplitter {
 public:
  explicit IdRowSplitter(const Tokenizer& tokenizer);

  // A line for each sentence, and an empty one after each document. The views last until the next call.
  BulkEncoder::Lines split(const CorpusChunk& chunk);

 private:
  enum class Role : uint8_t { dropped, word_start, inside_sentence, full_stop };

  void end_document();

  std::vector<Role> roles_;  // by id
  std::vector<int32_t> ids_;
  std::vector<uint32_t> line_ends_;
};

}  // namespace bert
