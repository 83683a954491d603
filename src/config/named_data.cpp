#include "config/named_data.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace bert {
namespace {

// With these, a line of the metrics and a checkpoint's state stay within what their readers take.
constexpr size_t kLongestName = 48;
constexpr size_t kMostParts = 2000;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr const char* kSourceForm = "{name: web, path: shards/web, weight: 0.7}";
constexpr const char* kSetsForm = "{web: shards/web, papers: shards/papers}";

bool is_map(const Setting& setting) { return setting.kind == Setting::Kind::map; }

// As with any key, null on the command line takes it away.
bool is_unset_by_override(const Setting& setting) {
  return setting.kind == Setting::Kind::empty && setting.from_command_line;
}

// A name goes into the metrics' keys, TensorBoard's tags and dotted overrides.
void require_usable_name(const std::string& name, const std::string& place) {
  const auto is_usable = [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) != 0 || letter == '_' || letter == '-');
  };
  if (!name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, is_usable)) return;
  reject("{}: '{}' cannot be a name, which goes into the metrics' keys. Use 1 to {} ASCII letters, digits, _ and -",
         place, printable(name), kLongestName);
}

std::vector<Path> required_paths(const Section& section, std::string_view key) {
  std::vector<Path> paths = section.paths(key);
  if (paths.empty()) section.refuse(key, "has no path. Give a file, folder, glob or list");
  return paths;
}

// In the order of their names, so that the order in which they are written changes nothing.
DataSource with_parts(DataSource whole, std::vector<DataSource> parts) {
  if (parts.size() > kMostParts) {
    reject("{} has {} names, and may have {}. Give some of them one name and a list of paths", whole.place,
           parts.size(), kMostParts);
  }
  std::ranges::sort(parts, {}, &DataSource::name);
  for (const DataSource& part : parts) whole.paths.insert(whole.paths.end(), part.paths.begin(), part.paths.end());
  whole.parts = std::move(parts);
  return whole;
}

// It has no share yet.
DataSource read_source(const Section& item, const std::vector<DataSource>& earlier) {
  item.allow_only({"name", "path", "weight"});
  item.require({"name", "path", "weight"});
  const std::string name = item.text("name").value_or("");
  require_usable_name(name, item.place("name"));
  if (std::ranges::count(earlier, name, &DataSource::name) > 0) {
    item.refuse("name", fmt::format("is '{}', as an earlier source's is. Give each its own name, or give one source a "
                                    "list of paths",
                                    name));
  }
  if (item.number("weight", {.low = -kInfinity, .high = kInfinity}) == 0) {
    item.refuse("weight", "is 0. Use a number above 0, or remove the source");
  }
  const double weight = item.number("weight", kPositive).value_or(0);
  return {.paths = required_paths(item, "path"), .place = item.place("path"), .name = name, .weight = weight};
}

// The shares are rounded to 12 digits, so that 70 and 30 give the very bits that 0.7 and 0.3 do.
void turn_weights_into_shares(DataSource& mixture) {
  double sum = 0;
  for (const DataSource& source : mixture.parts) sum += source.weight;
  for (DataSource& source : mixture.parts) {
    const double share = source.weight / sum;
    if (!std::isnormal(share)) {
      reject("{}: the weight of {} is {}, which is no share of their sum, {}. Use weights such as 0.7 and 0.3",
             mixture.place, source.name, source.weight, sum);
    }
    source.share = std::strtod(fmt::format("{:.12g}", share).c_str(), nullptr);
  }
}

DataSource read_training_data(const Section& section, std::string_view key) {
  DataSource whole{.use = DataSource::Use::training, .place = section.place(key)};
  const Setting* given = section.find(key);
  if (given != nullptr && is_map(*given)) {
    section.refuse(key, fmt::format("is a set of keys, but a mixture is a list. Write [{}, ...]", kSourceForm));
  }
  if (given == nullptr || std::ranges::none_of(given->children, is_map)) {
    whole.paths = section.paths(key);
    return whole;
  }
  std::vector<DataSource> sources;
  for (size_t i = 0; i < given->children.size(); ++i) {
    const Setting& item = given->children[i];
    if (is_unset_by_override(item)) continue;
    const std::string name = fmt::format("{}.{}", section.full_name(key), i + 1);
    if (!is_map(item)) {
      reject("{}: {} has no name and weight, although other items of the list have. Write each as {}", item.origin,
             name, kSourceForm);
    }
    sources.push_back(read_source(Section(item, name), sources));
  }
  DataSource mixture = with_parts(std::move(whole), std::move(sources));
  turn_weights_into_shares(mixture);
  return mixture;
}

// The set's total loss, eval_NAME_loss, would read as a part of the pooled loss or of another set's.
void refuse_name_of_a_loss(const Section& sets, const std::string& name) {
  for (const std::string loss : {"mlm", "nsp"}) {
    if (name != loss && !name.ends_with("_" + loss)) continue;
    sets.refuse(name, fmt::format("would give the metric eval_{}_loss, which reads as an {} loss. Use a name that "
                                  "does not end with the word {}",
                                  name, loss, loss));
  }
}

DataSource read_evaluation_data(const Section& section, std::string_view key) {
  DataSource whole{.use = DataSource::Use::evaluation, .place = section.place(key)};
  const Setting* given = section.find(key);
  if (given != nullptr &&
      (is_map(*given) ? given->find("path") != nullptr : std::ranges::any_of(given->children, is_map))) {
    section.refuse(key, fmt::format("is written as a mixture's sources are, but evaluation sets have only a name and "
                                    "a path. Write it as {}",
                                    kSetsForm));
  }
  if (given == nullptr || !is_map(*given)) {
    whole.paths = section.paths(key);
    return whole;
  }
  const Section named = section.section(key);
  std::vector<DataSource> sets;
  for (const Setting& set : given->children) {
    if (is_unset_by_override(set)) continue;
    require_usable_name(set.key, fmt::format("{}: {}", set.origin, section.full_name(key)));
    refuse_name_of_a_loss(named, set.key);
    sets.push_back({required_paths(named, set.key), whole.use, named.place(set.key), set.key});
  }
  return with_parts(std::move(whole), std::move(sets));
}

Json data_as_json(const DataSource& data) {
  if (data.parts.empty()) return data.paths.empty() ? Json() : Json(data.paths);
  Json json;
  for (const DataSource& part : data.parts) {
    if (data.use == DataSource::Use::training) {
      json.push_back({{"name", part.name}, {"path", part.paths}, {"weight", part.weight}});
    } else {
      json[part.name] = part.paths;
    }
  }
  return json;
}

}  // namespace

// Data with no paths still has its place, for the message that says so.
KeyType<DataSource> training_data_type() {
  return {
      "a file, a folder, a glob, or a list of them; or in pretraining a list of sources, each with a name, a path "
      "and a weight",
      read_training_data, data_as_json};
}

KeyType<DataSource> evaluation_data_type() {
  return {"a file, a folder, a glob, or a list of them; or in pretraining a set of names, each with such a value",
          read_evaluation_data, data_as_json};
}

}  // namespace bert
