#include "tokenizer/spiece_model.h"

#include <array>
#include <cmath>
#include <cstring>

#include "core/encoding.h"
#include "core/errors.h"

namespace bert {
namespace {

// The numbers of sentencepiece_model.proto.
enum ModelField { kPieces = 1, kTrainerSpec = 2, kNormalizerSpec = 3 };
enum PieceField { kText = 1, kScore = 2, kType = 3 };
enum PieceType { kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4 };
constexpr uint64_t kCharsmapField = 2;
constexpr uint64_t kModelTypeField = 3;
constexpr std::array kModelTypes = {"unknown", "Unigram", "BPE", "word", "char"};
constexpr uint64_t kUnigramType = 1;

// An option that changes how text is cut, of which only the default is run here.
struct SpieceOption {
  ModelField message;
  uint64_t field;
  const char* name;
  bool by_default;
};
constexpr std::array kSpieceOptions = {SpieceOption{kTrainerSpec, 22, "split_by_whitespace", true},
                                       SpieceOption{kTrainerSpec, 24, "treat_whitespace_as_suffix", false},
                                       SpieceOption{kTrainerSpec, 35, "byte_fallback", false},
                                       SpieceOption{kNormalizerSpec, 3, "add_dummy_prefix", true},
                                       SpieceOption{kNormalizerSpec, 4, "remove_extra_whitespaces", true},
                                       SpieceOption{kNormalizerSpec, 5, "escape_whitespaces", true}};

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

void read_option(uint64_t message, const Fields& field, Vocabulary& vocabulary) {
  if (message == kNormalizerSpec && field.number == kCharsmapField) vocabulary.rules.charsmap = field.bytes;
  if (!vocabulary.obstacle.empty()) return;
  if (message == kTrainerSpec && field.number == kModelTypeField && field.value != kUnigramType) {
    vocabulary.obstacle = fmt::format("it is a SentencePiece {} model, and only Unigram is supported",
                                      kModelTypes.at(field.value < kModelTypes.size() ? field.value : 0));
  }
  for (const SpieceOption& option : kSpieceOptions) {
    if (message != option.message || field.number != option.field || (field.value != 0) == option.by_default) continue;
    vocabulary.obstacle = fmt::format("its {} is {}, which is not supported", option.name, !option.by_default);
  }
}

}  // namespace

Vocabulary parse_spiece_model(std::string_view bytes, const Path& source) {
  Vocabulary vocabulary{.rules = {.kind = TokenizerKind::sentencepiece}};
  bool has_normalizer = false;  // it comes last, so a file cut between two pieces lacks it
  for (Fields field(bytes, source); field.next();) {
    if (field.number == kPieces) add_piece(field.bytes, source, vocabulary);
    if (field.number != kTrainerSpec && field.number != kNormalizerSpec) continue;
    has_normalizer |= field.number == kNormalizerSpec;
    for (Fields inner(field.bytes, source); inner.next();) read_option(field.number, inner, vocabulary);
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
