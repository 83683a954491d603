#include "corpus/spool.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace bert {

void Spool::set_entries(std::vector<SpoolEntry> unsorted) {
  entries = std::move(unsorted);
  std::ranges::sort(entries, {}, [](const SpoolEntry& entry) { return std::pair(entry.part, entry.chunk); });
  int64_t tokens = 0;
  for (SpoolEntry& entry : entries) entry.first_token = std::exchange(tokens, tokens + entry.tokens);
}

Path Spool::path_of(int64_t file) const { return folder / fmt::format(".spool-{}", file); }

SpoolEntry SpoolWriter::add(int64_t part, int64_t chunk, const BulkEncoder::Lines& lines) {
  const SpoolEntry entry{part, chunk, number_, size_, std::ssize(lines.line_ends), std::ssize(lines.ids)};
  if (spool_.is_narrow) narrow_.assign(lines.ids.begin(), lines.ids.end());
  for (const auto bytes : {std::as_bytes(lines.line_ends),
                           spool_.is_narrow ? std::as_bytes(std::span(narrow_)) : std::as_bytes(lines.ids)}) {
    file_.write(bytes.data(), bytes.size());
    size_ += std::ssize(bytes);
  }
  return entry;
}

SpoolReader::SpoolReader(const Spool& spool, int64_t first_token)
    : spool_(spool), position_(first_token), next_entry_(entry_holding(first_token)) {
  for (int64_t end = 0; (end = peek_line_end()) >= 0 && end <= first_token;) ++line_;
}

size_t SpoolReader::entry_holding(int64_t token) const {
  const auto end_of = [](const SpoolEntry& entry) { return entry.first_token + entry.tokens; };
  return std::ranges::upper_bound(spool_.entries, token, {}, end_of) - spool_.entries.begin();
}

void SpoolReader::read(const SpoolEntry& entry, int64_t skipped_bytes, void* destination, int64_t bytes) {
  if (std::exchange(file_number_, entry.file) != entry.file)
    file_ = std::make_unique<InputFile>(spool_.path_of(entry.file));
  file_->read(entry.offset + skipped_bytes, destination, bytes);
}

bool SpoolReader::load_line_ends() {
  while (line_ == line_ends_.size()) {
    if (next_entry_ == spool_.entries.size()) return false;
    const SpoolEntry& entry = spool_.entries[next_entry_++];
    line_ends_.resize(entry.lines);
    read(entry, 0, line_ends_.data(), 4 * entry.lines);
    line_ = 0;
  }
  return true;
}

bool SpoolReader::next(SpooledDocument& document) {
  document.first_token = position_;
  document.sentence_ends.clear();
  document.is_cut = false;
  // A line with no token ends a document, and every file ends with one.
  for (int64_t end = 0; (end = peek_line_end()) >= 0; ++line_) {
    if (end == position_ && !document.sentence_ends.empty()) return true;
    if (end == position_) continue;
    document.is_cut = end - document.first_token > kMaxDocumentTokens;
    if (document.is_cut && !document.sentence_ends.empty()) return true;
    position_ = std::min(end, document.first_token + kMaxDocumentTokens);
    document.sentence_ends.push_back(static_cast<int32_t>(position_ - document.first_token));
    if (document.is_cut) return true;
  }
  return false;
}

void SpoolReader::append_tokens(const SpooledDocument& document, std::vector<int32_t>& tokens) {
  for (int64_t at = document.first_token, end = at + document.tokens(); at < end;) {
    if (loaded_ == nullptr || at >= loaded_->first_token + loaded_->tokens) {
      loaded_ = &spool_.entries[entry_holding(at)];
      const auto load = [&](auto& ids) {
        ids.resize(loaded_->tokens);
        read(*loaded_, 4 * loaded_->lines, ids.data(), std::ssize(std::as_bytes(std::span(ids))));
      };
      spool_.is_narrow ? load(narrow_) : load(wide_);
    }
    const int64_t first = at - loaded_->first_token;
    const int64_t count = std::min(end - at, loaded_->tokens - first);
    const auto append = [&](const auto& ids) {
      tokens.insert(tokens.end(), ids.data() + first, ids.data() + first + count);
    };
    spool_.is_narrow ? append(narrow_) : append(wide_);
    at += count;
  }
}

}  // namespace bert
