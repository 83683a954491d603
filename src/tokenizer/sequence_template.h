// Puts a tokenizer's special tokens around one or two segments of text, as in [CLS] A [SEP] B [SEP].
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace bert {

// A sequence as the model takes it. Both lists have one entry for each token.
struct TokenSequence {
  std::vector<int32_t> tokens;
  std::vector<int32_t> types;
};

enum class SequenceForm { single, pair };

// A template is only data: one list of parts for a single segment, and one for a pair.
class SequenceTemplate {
 public:
  using Segment = std::span<const int32_t>;

  // A special token's id, or one of these two in place of a segment's tokens.
  static constexpr int32_t kFirst = -1;
  static constexpr int32_t kSecond = -2;
  struct Part {
    int32_t id = kFirst;
    int32_t type = 0;

    bool operator==(const Part&) const = default;
  };

  // Adds no special token.
  SequenceTemplate() = default;
  // `single` holds kFirst once. `pair` holds kFirst and then kSecond, once each.
  SequenceTemplate(std::vector<Part> single, std::vector<Part> pair);
  // [CLS] A [SEP] B [SEP], where B and its [SEP] have type 1.
  static SequenceTemplate bert(int32_t cls, int32_t sep);
  // <s> A </s> </s> B </s>, all of type 0.
  static SequenceTemplate roberta(int32_t cls, int32_t sep);

  TokenSequence build(Segment first, std::optional<Segment> second = std::nullopt) const;
  // The same, but it reuses the memory of `sequence`.
  void build(Segment first, std::optional<Segment> second, TokenSequence& sequence) const;

  // How many special tokens a sequence gets. The rest of its length is left for text.
  int64_t special_count(SequenceForm form) const;
  // The position of a single segment's first token.
  int64_t start_of_single() const;
  // The position in a pair of the second segment's first token.
  int64_t start_of_second(int64_t first_size) const;

  // The least type_vocab_size of a model that takes these sequences.
  int64_t type_count(SequenceForm form) const;
  // For a model with fewer types: a type that it lacks becomes its last one.
  SequenceTemplate with_type_count(int64_t count) const;

  const std::vector<Part>& parts(SequenceForm form) const { return form == SequenceForm::pair ? pair_ : single_; }
  bool adds(int32_t id) const;

  bool operator==(const SequenceTemplate&) const = default;

 private:
  std::vector<Part> single_ = {{kFirst, 0}};
  std::vector<Part> pair_ = {{kFirst, 0}, {kSecond, 1}};
};

}  // namespace bert
