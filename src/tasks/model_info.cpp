#include "tasks/model_info.h"

#include <algorithm>
#include <map>

#include "checkpoint/checkpoint_folder.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "model/pretrained.h"
#include "tokenizer/tokenizer_files.h"

namespace bert {
namespace {

std::string describe_state(const Path& folder) {
  if (!is_file(folder / TrainerState::kFileName)) return "none: these are weights alone";
  if (const auto damage = find_damage(folder))
    reject("{} is damaged ({}). Use an earlier checkpoint", folder.string(), *damage);
  const TrainerState state = TrainerState::read(folder);
  return fmt::format("phase {}, step {} of {}, after {} sequences{}; the checksums match", state.phase, state.step,
                     state.phase_steps, state.samples,
                     state.ranking_loss ? fmt::format(", held-out MLM loss {:.3f}", *state.ranking_loss) : "");
}

// Such as "8 global, with theta 160000; 14 local, to 64 tokens on each side, with theta 10000".
std::string describe_attention(const ModelSpec& spec) {
  std::map<std::string, int> counts;
  for (const LayerSpec& layer : spec.layers) {
    const AttentionSpec& attention = layer.attention;
    std::string kind = "global";
    if (attention.has_window()) kind = fmt::format("local, to {} on each side", counted(attention.reach, "token"));
    if (attention.is_rotated()) kind += fmt::format(", with theta {}", attention.rotary_theta);
    ++counts[kind];
  }
  std::vector<std::string> kinds;
  kinds.reserve(counts.size());
  for (const auto& [kind, count] : counts) kinds.push_back(fmt::format("{} {}", count, kind));
  return join(kinds, "; ");
}

}  // namespace

void require_model_folder(const Path& folder) {
  if (is_file(folder / "config.json")) return;
  std::string advice = "Give a global_step_K checkpoint or a downloaded Hugging Face folder";
  for (int phase = 1; !list_checkpoints(folder, phase).empty() || phase < 2; ++phase) {
    for (const CheckpointFolder& checkpoint : list_checkpoints(folder, phase))
      advice = "Try " + checkpoint.path.string();
  }
  reject("{} is not a folder with a config.json. {}", folder.string(), advice);
}

std::string describe_model(const Path& folder) {
  const ModelDefinition model(ModelConfig::from_file(folder / "config.json"), stored_head(folder / "config.json"));
  const ModelConfig& config = model.config;
  const std::string state = describe_state(folder);
  const std::set<ModelPart> parts = stored_parts(folder, model);
  std::vector<std::string> part_names;
  std::ranges::transform(parts, std::back_inserter(part_names), [](ModelPart part) { return name_of(part); });
  const ParameterTable table(model);
  int64_t parameters = 0;
  for (const ParameterEntry& entry : table.entries()) parameters += parts.contains(entry.part) ? entry.size() : 0;
  std::set<std::string> dtypes;
  for (const StoredTensor& tensor : stored_tensors(folder)) {
    if (!tensor.name.ends_with("_ids")) dtypes.insert(tensor.dtype);
  }

  std::string text;
  const auto line = [&](const char* name, const auto& value) {
    text += printable(fmt::format("{:<25}{}", std::string(name) + ":", value)) + "\n";
  };
  line("architecture", model.class_name());
  line("parameters", parameters);
  line("stored as", join({dtypes.begin(), dtypes.end()}, ", "));
  line("parts", join(part_names, ", "));
  if (!model.head->labels().empty()) line("labels", join(model.head->labels(), ", "));
  line("num_hidden_layers", config.num_hidden_layers);
  line("hidden_size", config.hidden_size);
  if (!model.spec.embeddings.projection.empty()) line("embedding_size", model.spec.embeddings.width);
  line("num_attention_heads", config.num_attention_heads);
  if (const AttentionSpec& attention = model.spec.local_attention(); attention.has_window() || attention.is_rotated()) {
    line("attention layers", describe_attention(model.spec));
  }
  line("intermediate_size", config.intermediate_size);
  line("vocab_size", config.vocab_size);
  line("max_position_embeddings", config.max_position_embeddings);
  if (model.spec.embeddings.first_position_row > 0) line("longest sequence", model.spec.embeddings.max_length());
  line("hidden_act", config.hidden_act == Activation::gelu_tanh ? "gelu_new (tanh)" : "gelu (erf)");
  line("tokenizer",
       TokenizerFiles::exists_in(folder) ? fmt::format("{} tokens", TokenizerFiles::load(folder).vocab_size) : "none");
  line("training state", state);
  return text;
}

}  // namespace bert
