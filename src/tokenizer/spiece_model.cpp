#include "tokenizer/spiece_model.h"

#include <cmath>
#include <cstring>

#include "core/encoding.h"
#include "core/errors.h"

namespace bert {
namespace {

// The numbers of sentencepiece_model.proto.
enum ModelField { kPieces = 1, kNormalizerSpec = 3 };
enum PieceField { kText = 1, kScore = 2, kType = 3 };
enum PieceType { kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4 };
constexpr uint64_t kCharsmapField = 2;

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

[[noreturn]] void damaged(const Path& source) {
  reject("{} is not a whole SentencePiece model. Copy or download it again (with git, run `git lfs pull`)",
         source.string());
}

// The fields of one protocol-buffer message, in turn.
class Fields {
 public:
  Fields(std::string_view message, const Path& source) : rest_(message), source_(source) {}

  bool next() {
    if (rest_.empty()) return false;
    const uint64_t tag = varint();
    const uint64_t type = tag & 7;
    if (type != kVarint && type != kFixed64 && type != kDelimited && type != kFixed32) damaged(source_);
    number = tag >> 3;
    value = type == kVarint ? varint() : 0;
    bytes = take(type == kDelimited ? varint() : type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0);
    return true;
  }

  uint64_t number = 0;
  uint64_t value = 0;
  std::string_view bytes;

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) damaged(source_);
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  uint64_t varint() {
    uint64_t result = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<unsigned char>(take(1)[0]);
      result |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return result;
    }
    damaged(source_);
  }

  std::string_view rest_;
  const Path& source_;
};

void add_piece(std::string_view message, const Path& source, Vocabulary& vocabulary) {
  std::string_view text;
  float score = 0;
  uint64_t type = kNormal;
  for (Fields field(message, source); field.next();) {
    if (field.number == kText) text = field.bytes;
    if (field.number == kScore && field.bytes.size() == sizeof(score)) std::memcpy(&score, field.bytes.data(), 4);
    if (field.number == kType) type = field.value;
  }
  if (text.empty() || !is_utf8(text) || !std::isfinite(score)) damaged(source);
  const auto id = narrow<int32_t>(vocabulary.tokens.size());
  vocabulary.tokens.emplace_back(text);
  vocabulary.scores.push_back(score);
  if (type == kUnknown) vocabulary.special.unk = id;
  if (type == kControl || type == kUserDefined) vocabulary.added.push_back({id, type == kControl});
}

}  // namespace

Vocabulary parse_spiece_model(std::string_view bytes, const Path& source) {
  Vocabulary vocabulary{.rules = {.kind = TokenizerKind::sentencepiece}};
  bool has_normalizer = false;  // it comes last, so a file cut between two pieces lacks it
  for (Fields field(bytes, source); field.next();) {
    if (field.number == kPieces) add_piece(field.bytes, source, vocabulary);
    if (field.number != kNormalizerSpec) continue;
    has_normalizer = true;
    for (Fields inner(field.bytes, source); inner.next();) {
      if (inner.number == kCharsmapField) vocabulary.rules.charsmap = inner.bytes;
    }
  }
  if (!vocabulary.special.unk || !has_normalizer) damaged(source);
  vocabulary.piece_count = vocabulary.tokens.size();
  return vocabulary;
}

std::string spiece_control_piece(std::string_view token) {
  const auto delimited = [](int field, std::string_view content) {
    const auto size = static_cast<char>(narrow<int8_t>(content.size()));  // a varint of one byte
    return std::string{static_cast<char>(field << 3 | kDelimited), size}.append(content);
  };
  return delimited(kPieces, delimited(kText, token) + std::string{kType << 3 | kVarint, kControl});
}

}  // namespace bert
