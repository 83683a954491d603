#include "tasks/tagging/tag_choice.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/log.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "tasks/label_choice.h"
#include "tasks/tagging/tag_scheme.h"

namespace bert {
namespace {

using TagPlaces = std::map<std::string, std::string>;  // where each tag first occurs

TagPlaces tags_in(const TaggedSentences& data) {
  TagPlaces places;
  for (const TaggedSentence& sentence : data.sentences) {
    for (size_t word = 0; word < sentence.tags.size(); ++word) {
      if (!places.contains(sentence.tags[word])) places[sentence.tags[word]] = sentence.place_of(word);
    }
  }
  return places;
}

// A tag without a prefix is its own type.
Tag meaning_of(const std::string& tag) { return Tag::with_prefix(tag).value_or(Tag{Tag::Place::inside, tag}); }

// O comes first, and a type's tags stand together.
Names tags_lacking_in(const Names& known, TagPlaces places) {
  for (const std::string& tag : known) places.erase(tag);
  Names lacking;
  for (const auto& [tag, place] : places) lacking.push_back(tag);
  std::ranges::stable_sort(lacking, {}, [](const std::string& text) {
    const Tag tag = meaning_of(text);
    return std::pair(tag.type, tag.place);
  });
  return lacking;
}

Names head_tags(const Config& config, const TaggedSentences& training, const TagPlaces& trained) {
  Names stored = stored_labels(config.init_from, kTaggingSuffix);
  if (!config.phases[0].trains()) {
    if (stored.empty()) reject("epochs is 0, but init_from is no tagger. Give a fine-tuned model, or train one");
    return stored;
  }
  const std::string& place = config.phases[0].train_data.place;
  if (trained.size() == 1) reject("{} has only the tag '{}'. Check label_column", place, trained.begin()->first);
  if (!stored.empty()) {
    const Names lacking = tags_lacking_in(stored, trained);
    if (lacking.empty()) return stored;
    log::info("the head of init_from lacks the tags {}, so a new one is trained", list_names(lacking));
  }
  Names tags = training.declared_tags ? *training.declared_tags : Names();
  std::ranges::move(tags_lacking_in(tags, trained), std::back_inserter(tags));
  require_few_classes(tags, place);
  return tags;
}

// A slip in one tag would otherwise become a type of its own, or cut an entity in two.
void require_one_scheme(const Names& all, const TagPlaces& places) {
  const bool has_prefixes = TagScheme(all).kind() == TagScheme::Kind::prefixes;
  for (const auto& [tag, place] : places) {
    if (has_prefixes && !Tag::with_prefix(tag)) {
      reject(
          "{}: the tag '{}' is neither O nor of the form B-TYPE, as the others are. Correct it, or remove the line if "
          "it is a header",
          place, tag);
    }
    if (!has_prefixes && tag.ends_with("-B"))
      reject("{}: the tag '{}' ends in its prefix. Write tags as B-TYPE", place, tag);
  }
  if (const auto twins = find_look_alikes(all); twins && places.contains(all[twins->second])) {
    reject("{}: the tag '{}' differs only in case or spaces from '{}'. Write them alike", places.at(all[twins->second]),
           all[twins->second], all[twins->first]);
  }
}

void tell_of_unknown_tags(const Names& of_head, const Names& unknown, const TagPlaces& places) {
  if (unknown.empty()) return;
  std::set<std::string> types;
  for (const std::string& tag : of_head) types.insert(meaning_of(tag).type);
  const auto has_known_type = [&](const auto& entry) {
    return to_lower(entry.first) != "o" && types.contains(meaning_of(entry.first).type);
  };
  if (std::ranges::none_of(places, has_known_type)) {
    reject(
        "{} has the tags {}, and the model has {}. Check label_column, or give them the same names. The model's are "
        "under id2label in its config.json",
        places.at(unknown[0]), list_names(unknown), list_names(of_head));
  }
  log::warn("the model has no tag {}, so it cannot get those words right. The first is at {}", list_names(unknown),
            places.at(unknown[0]));
}

}  // namespace

TagChoice TagChoice::make(const Config& config, const TaggedSentences& training, const TaggedSentences& held_out) {
  TagPlaces places = tags_in(training);
  const TagPlaces scored = tags_in(held_out);
  TagChoice choice{.of_head = head_tags(config, training, places)};
  const Names unknown = tags_lacking_in(choice.of_head, scored);
  choice.all = choice.of_head;
  choice.all.insert(choice.all.end(), unknown.begin(), unknown.end());
  places.insert(scored.begin(), scored.end());
  require_one_scheme(choice.all, places);
  tell_of_unknown_tags(choice.of_head, unknown, scored);
  return choice;
}

}  // namespace bert
