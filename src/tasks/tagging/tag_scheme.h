// What tags such as B-PER mean, and the scores of predicted tags. Entities are found as seqeval finds them by default.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tasks/label_scores.h"

namespace bert {

struct Tag {
  enum class Place { outside, first, inside, last, alone };

  // O, or one of B, I, E and S with an optional type after a dash or an underscore. M, L and U stand for I, E and S.
  static std::optional<Tag> with_prefix(std::string_view text);

  Place place = Place::outside;
  std::string type;
};

class TagScheme {
 public:
  enum class Kind {
    prefixes,     // as in B-PER
    bare_types,   // PER or O. A run of one type is an entity
    no_entities,  // as for parts of speech
  };

  // Most of the tags decide the kind. Tags are then known by their places in this list.
  explicit TagScheme(const std::vector<std::string>& tags);

  Kind kind() const { return kind_; }
  const Tag& operator[](int32_t tag) const { return tags_[tag]; }

  // precision, recall and f1 over entities, accuracy over words, and TYPE/f1 and so on for each type.
  // Both lists have the tags of each sentence.
  using Sentences = std::vector<std::vector<int32_t>>;
  NamedValues scores(const Sentences& predicted, const Sentences& truth) const;

 private:
  // The entities' last words, by their first.
  std::map<size_t, size_t> entities_in(const std::vector<int32_t>& sentence) const;

  Kind kind_;
  std::vector<Tag> tags_;
};

}  // namespace bert
