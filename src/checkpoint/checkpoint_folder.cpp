#include "checkpoint/checkpoint_folder.h"

#include <algorithm>

#include "core/encoding.h"
#include "core/errors.h"
#include "core/json.h"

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
    const nlohmann::json& loss = json.at("eval_mlm_loss");
    return {.phase = json.at("phase"),
            .step = json.at("step"),
            .phase_steps = json.at("phase_steps"),
            .samples = json.at("samples"),
            .micro_batch_size = json.at("micro_batch_size"),
            .ranking_loss = loss.is_null() ? std::nullopt : std::optional(loss.get<double>()),
            .evaluation_pending = json.at("evaluation_pending"),
            .loss_scale = {json.at("loss_scale"), json.at("steps_at_loss_scale")},
            .recipe = json.at("recipe").get<Recipe>(),
            .checksums = json.at("checksums").get<std::map<std::string, std::string>>()};
  } catch (const nlohmann::json::exception& error) {
    reject("{} is incomplete ({})", source.string(), error.what());
  }
}

TrainerState TrainerState::read(const Path& checkpoint) {
  return from_json(read_text(checkpoint / kFileName, 1 << 20), checkpoint / kFileName);
}

std::string TrainerState::to_json() const {
  Json json = {{"format_version", kFormatVersion},
               {"phase", phase},
               {"step", step},
               {"phase_steps", phase_steps},
               {"samples", samples},
               {"micro_batch_size", micro_batch_size},
               {"eval_mlm_loss", ranking_loss ? Json(*ranking_loss) : Json()},
               {"evaluation_pending", evaluation_pending},
               {"loss_scale", loss_scale.value},
               {"steps_at_loss_scale", loss_scale.steps_since_change},
               {"recipe", recipe},
               {"checksums", checksums}};
  json["checksum"] = checksum_of_fields(nlohmann::json::parse(json_line(json)));
  return json_document(json);
}

std::optional<std::string> find_damage(const Path& checkpoint) {
  try {
    for (const auto& [name, checksum] : TrainerState::read(checkpoint).checksums) {
      if (checksum_of_file(checkpoint / name) != checksum) return fmt::format("{} does not match its checksum", name);
    }
  } catch (const NewerFormat&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

void prune_checkpoints(const Path& output_dir, int phase, int64_t step, int64_t keep) {
  std::vector<Path> ours;
  Path best;
  double best_loss = std::numeric_limits<double>::infinity();
  for (const CheckpointFolder& folder : list_checkpoints(output_dir, phase)) {
    TrainerState state;
    try {
      state = TrainerState::read(folder.path);
    } catch (const Error&) {
      continue;
    }
    if (state.phase != phase || state.step != folder.step || state.step > step) continue;
    ours.push_back(folder.path);
    if (state.ranking_loss && *state.ranking_loss < best_loss) {
      best_loss = *state.ranking_loss;
      best = folder.path;
    }
  }
  for (int64_t i = 0; i < std::ssize(ours) - keep; ++i) {
    if (ours[i] == best) continue;
    // Renamed first, so that a kill cannot leave half a checkpoint under a real name.
    fs::rename(ours[i], aside_path(ours[i]));
    std::error_code ignored;  // NFS keeps files that a reader has open; the next start removes them
    fs::remove_all(aside_path(ours[i]), ignored);
  }
}

Path aside_path(const Path& checkpoint) {
  return checkpoint.parent_path() / fmt::format(".{}{}", checkpoint.filename().string(), kAsideSuffix);
}

void remove_unfinished_checkpoints(const Path& output_dir, int phase) {
  for (const Path& path : list_phase_folder(output_dir, phase)) {
    const std::string name = path.filename().string();
    if (name.starts_with(fmt::format(".{}", kCheckpointPrefix)) && name.ends_with(kAsideSuffix)) fs::remove_all(path);
  }
}

}  // namespace bert
