#include "checkpoint/checkpoint_folder.h"

#include <algorithm>

#include "core/encoding.h"
#include "core/errors.h"
#include "core/folders.h"
#include "core/json.h"
#include "core/log.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAsideSuffix = ".partial";

class NewerFormat : public Error {
 public:
  using Error::Error;
};

// The state guards itself too: a flipped digit in `samples` would still parse.
std::string checksum_of_fields(nlohmann::json fields) {
  fields.erase("checksum");
  return checksum_of(fields.dump());
}

template <class Value>
std::optional<Value> optional_field(const nlohmann::json& state, const char* name) {
  const nlohmann::json value = state.value(name, nlohmann::json());
  return value.is_null() ? std::nullopt : std::optional(value.get<Value>());
}

// A state that has no `sources` is of plain paths, and its own counts are theirs.
SourcePlaces places_in(const nlohmann::json& state) {
  if (!state.contains("sources")) {
    return {{.position = state.value("position", state.at("samples")),
             .sequences = state.at("samples"),
             .tokens = optional_field<int64_t>(state, "tokens").value_or(0)}};
  }
  SourcePlaces places;
  for (const nlohmann::json& source : state.at("sources")) {
    places.push_back({.name = source.at("name"),
                      .order_salt = std::stoull(source.at("order_salt").get<std::string>(), nullptr, 16),
                      .window_blocks = source.at("window_blocks"),
                      .position = source.at("position"),
                      .sequences = source.at("sequences"),
                      .tokens = source.at("tokens"),
                      .owed = source.at("owed")});
  }
  return places;
}

Json place_as_json(const SourcePlace& place) {
  return {{"name", place.name},
          {"order_salt", fmt::format("{:016x}", place.order_salt)},  // many JSON readers round 64 bits
          {"window_blocks", place.window_blocks},
          {"position", place.position},
          {"sequences", place.sequences},
          {"tokens", place.tokens},
          {"owed", place.owed}};
}

}  // namespace

TrainerState TrainerState::from_json(const std::string& text, const Path& source) {
  const nlohmann::json json = parse_json_object(text, source);
  try {
    if (json.at("checksum") != checksum_of_fields(json)) reject("{} does not match its checksum", source.string());
    if (const int version = json.at("format_version"); version > kFormatVersion) {
      throw NewerFormat(ExitStatus::bad_input,
                        fmt::format("{} has format version {}, and this program reads up to {}. Use a later release",
                                    source.string(), version, kFormatVersion));
    }
    return {.phase = json.at("phase"),
            .step = json.at("step"),
            .phase_steps = json.at("phase_steps"),
            .samples = json.at("samples"),
            .places = places_in(json),
            .tokens = optional_field<int64_t>(json, "tokens"),
            .learning_rate = optional_field<double>(json, "learning_rate"),
            .micro_batch_size = json.at("micro_batch_size"),
            .micro_batch_tokens = json.value("micro_batch_tokens", int64_t{0}),
            .ranking_loss = optional_field<double>(json, "eval_mlm_loss"),
            .scores = json.value("scores", std::map<std::string, double>()),
            .ranking = {json.value("ranked_by", ""), json.value("lower_is_better", false)},
            .best_step = json.value("best_step", int64_t{0}),
            .held_out = json.value("held_out", ""),
            .evaluation_pending = json.at("evaluation_pending"),
            .loss_scale = {json.at("loss_scale"), json.at("steps_at_loss_scale")},
            .recipe = json.at("recipe").get<Recipe>(),
            .checksums = json.at("checksums").get<std::map<std::string, std::string>>()};
  } catch (const nlohmann::json::exception& error) {
    reject("{} is incomplete ({})", source.string(), error.what());
  }
}

TrainerState TrainerState::read(const Path& checkpoint) {
  return from_json(read_text(checkpoint / kFileName, 1 << 22), checkpoint / kFileName);
}

std::string TrainerState::to_json() const {
  int64_t position = 0;
  for (const SourcePlace& place : places) position += place.position;
  Json json = {{"format_version", kFormatVersion},
               {"phase", phase},
               {"step", step},
               {"phase_steps", phase_steps},
               {"samples", samples},
               {"position", position},
               {"tokens", tokens ? Json(*tokens) : Json()},
               {"learning_rate", learning_rate ? Json(*learning_rate) : Json()},
               {"micro_batch_size", micro_batch_size},
               {"micro_batch_tokens", micro_batch_tokens},
               {"eval_mlm_loss", ranking_loss ? Json(*ranking_loss) : Json()},
               {"scores", scores},
               {"held_out", held_out},
               {"evaluation_pending", evaluation_pending},
               {"loss_scale", loss_scale.value},
               {"steps_at_loss_scale", loss_scale.steps_since_change},
               {"recipe", recipe},
               {"checksums", checksums}};
  if (!std::ranges::all_of(places, &SourcePlace::is_plain)) {
    for (const SourcePlace& place : places) json["sources"].push_back(place_as_json(place));
  }
  if (ranking.is_set())
    json.update({{"ranked_by", ranking.score}, {"lower_is_better", ranking.prefers_low}, {"best_step", best_step}});
  json["checksum"] = checksum_of_fields(nlohmann::json::parse(json_line(json)));
  return json_document(json);
}

std::optional<double> TrainerState::rank() const {
  if (!scores.contains(ranking.score)) return ranking_loss;
  return scores.at(ranking.score) * (ranking.prefers_low ? 1 : -1);
}

std::optional<std::string> find_damage(const Path& checkpoint) {
  try {
    for (const auto& [name, checksum] : TrainerState::read(checkpoint).checksums) {
      if (checksum_of_file(checkpoint / name) != checksum) return fmt::format("{} does not match its checksum", name);
    }
  } catch (const NewerFormat&) {
    throw;
  } catch (const AccessDenied&) {
    throw;
  } catch (const Error& error) {
    if (error.status() != ExitStatus::bad_input) throw;
    return error.what();
  }
  return std::nullopt;
}

Path clear_aside_path(const Path& folder) {
  for (int copy = 1;; ++copy) {
    const std::string number = copy > 1 ? fmt::format(".{}", copy) : "";
    Path aside = folder.parent_path() / fmt::format(".{}{}{}", folder.filename().string(), number, kAsideSuffix);
    discard(aside);
    if (!is_present(aside)) return aside;
  }
}

void discard(const Path& aside) {
  std::error_code ignored;
  try {
    // File by file, since remove_all() gives up at the first that stays.
    for (const Path& file : is_link(aside) ? std::vector<Path>() : list_folder(aside)) {
      if (!fs::remove(file, ignored) && is_folder(file)) discard(file);
    }
  } catch (const Error& error) {
    log::warn("{} stays until the next start ({})", aside.string(), error.what());
  }
  fs::remove(aside, ignored);
}

void write_folder(const Path& path, const std::function<void(const Path&)>& write,
                  const std::function<void(const Path&)>& publish) {
  Path aside;
  try {
    // From the start each time: after a failed sync, nothing that was written can be trusted.
    with_retries([&] {
      aside = clear_aside_path(path);
      fs::create_directories(aside);
      write(aside);
      sync_folder(aside);
    });
    publish(aside);
  } catch (const std::exception&) {
    if (!aside.empty()) discard(aside);
    throw;
  }
}

void remove_unfinished_checkpoints(const Path& output_dir, int phase) {
  for (const Path& path : list_phase_folder(output_dir, phase)) {
    const std::string name = path.filename().string();
    if (name.starts_with(fmt::format(".{}", kCheckpointPrefix)) && name.ends_with(kAsideSuffix)) discard(path);
  }
}

}  // namespace bert
