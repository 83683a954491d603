#include "tasks/tagging/tag_scheme.h"

#include <algorithm>

#include "core/text.h"

namespace bert {
namespace {

bool is_outside(const std::string& tag) { return to_lower(tag) == "o"; }

TagScheme::Kind kind_of_tags(const std::vector<std::string>& tags) {
  const auto outside = std::ranges::count_if(tags, is_outside);
  const auto understood =
      std::ranges::count_if(tags, [](const std::string& tag) { return Tag::with_prefix(tag).has_value(); });
  if (understood - outside >= std::ssize(tags) - understood) return TagScheme::Kind::prefixes;
  return outside > 0 ? TagScheme::Kind::bare_types : TagScheme::Kind::no_entities;
}

}  // namespace

std::optional<Tag> Tag::with_prefix(std::string_view text) {
  using enum Place;
  static const std::map<std::string, Place> places = {{"b", first}, {"i", inside}, {"m", inside}, {"e", last},
                                                      {"l", last},  {"s", alone},  {"u", alone}};
  const std::string letter = to_lower(text.substr(0, 1));
  if (text.size() == 1 && letter == "o") return Tag();
  if (!places.contains(letter) || (text.size() > 1 && text[1] != '-' && text[1] != '_')) return std::nullopt;
  return Tag{places.at(letter), std::string(text.substr(std::min<size_t>(2, text.size())))};
}

TagScheme::TagScheme(const std::vector<std::string>& tags) : kind_(kind_of_tags(tags)) {
  for (const std::string& tag : tags) {
    // A public model may have labels for padding or for later pieces, which name no entity.
    Tag& meaning = tags_.emplace_back();
    if (kind_ == Kind::prefixes) meaning = Tag::with_prefix(tag).value_or(Tag());
    if (kind_ == Kind::bare_types && !is_outside(tag)) meaning = {Tag::Place::inside, tag};
  }
}

// An I or an E that has nothing to continue starts an entity, so every sequence of tags has a meaning.
std::map<size_t, size_t> TagScheme::entities_in(const std::vector<int32_t>& sentence) const {
  using enum Tag::Place;
  std::map<size_t, size_t> entities;
  const Tag* open = nullptr;  // the tag before, if its entity may go on
  for (size_t word = 0; word < sentence.size(); ++word) {
    const Tag& tag = tags_[sentence[word]];
    if (open != nullptr && open->type == tag.type && (tag.place == inside || tag.place == last)) {
      entities.rbegin()->second = word;
    } else if (tag.place != outside) {
      entities[word] = word;
    }
    open = tag.place == first || tag.place == inside ? &tag : nullptr;
  }
  return entities;
}

NamedValues TagScheme::scores(const Sentences& predicted, const Sentences& truth) const {
  std::map<std::string, Matches> by_type;
  for (const Tag& tag : tags_) {
    if (tag.place != Tag::Place::outside) by_type[tag.type] = {};
  }
  double words = 0;
  double right_words = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    for (size_t word = 0; word < truth[i].size(); ++word, ++words)
      right_words += predicted[i][word] == truth[i][word] ? 1 : 0;
    const std::map<size_t, size_t> found = entities_in(predicted[i]);
    for (const auto& [first, last] : found) ++by_type[tags_[predicted[i][first]].type].predicted;
    for (const auto& [first, last] : entities_in(truth[i])) {
      const std::string& type = tags_[truth[i][first]].type;
      const bool is_found = found.contains(first) && found.at(first) == last && tags_[predicted[i][first]].type == type;
      by_type[type] += {.actual = 1, .right = is_found ? 1.0 : 0.0};
    }
  }
  if (kind_ == Kind::no_entities) return {{"accuracy", right_words / words}};

  Matches all;
  for (const auto& [type, matches] : by_type) all += matches;
  NamedValues values = {
      {"precision", all.precision()}, {"recall", all.recall()}, {"f1", all.f1()}, {"accuracy", right_words / words}};
  for (const auto& [type, matches] : by_type) {
    if (!type.empty()) std::ranges::move(matches.named(type + "/"), std::back_inserter(values));
  }
  return values;
}

}  // namespace bert
