#include "data/whole_documents.h"

#include <algorithm>

namespace bert {
namespace {

// Of a row that is not its document's last.
int32_t fewest_tokens_before_a_cut(int32_t room) { return room - room / 4; }

}  // namespace

int64_t most_document_rows(const BlockCounts& block, int32_t room) {
  return block.rows + (block.tokens - block.rows) / fewest_tokens_before_a_cut(room);
}

std::vector<std::span<const int32_t>> document_rows(const TokenBlock& block, int32_t room) {
  std::vector<std::span<const int32_t>> rows;
  int32_t begin = 0;
  const auto end_row = [&](int32_t end) {
    rows.push_back(std::span(block.tokens).subspan(begin, end - begin));
    begin = end;
  };
  for (int32_t document = 1; document <= block.documents(); ++document) {
    const int32_t end = block.sentence_offsets[block.document_offsets[document]];
    while (end - begin > room) {
      const int32_t sentence_end = *std::prev(std::ranges::upper_bound(block.sentence_offsets, begin + room));
      end_row(sentence_end - begin >= fewest_tokens_before_a_cut(room) ? sentence_end : begin + room);
    }
    end_row(end);
  }
  return rows;
}

}  // namespace bert
