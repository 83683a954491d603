#include "config/phase_checks.h"

#include "model/family.h"

namespace bert {
namespace {

// A key that is spelt out at its default does no harm.
void refuse_wsd_keys(const Section& section, const Schedule& schedule) {
  const Schedule usual;
  for (const auto& [key, is_set] : {std::pair{"decay_steps", schedule.decay_steps.has_value()},
                                    {"decay_ratio", schedule.decay_ratio.has_value()},
                                    {"decay_shape", schedule.decay_shape != usual.decay_shape},
                                    {"final_learning_rate", schedule.final_rate != usual.final_rate}}) {
    if (is_set) section.refuse(key, "has an effect only on the schedule wsd. Set schedule to wsd, or remove it");
  }
}

void check_schedule(const Section& section, const Schedule& schedule) {
  if (schedule.decay != Decay::wsd) return refuse_wsd_keys(section, schedule);
  if (!schedule.decay_steps && !schedule.decay_ratio) {
    section.refuse("schedule",
                   "is wsd, but the decay has no length. Add decay_steps or decay_ratio; 0 holds the rate to the end");
  }
  if (schedule.final_rate > schedule.peak_rate) {
    section.refuse("final_learning_rate", fmt::format("is {}, which is above the learning_rate of {}. Lower it",
                                                      schedule.final_rate, schedule.peak_rate));
  }
}

void require_room_for_a_sequence(const Section& section, const char* key, std::optional<int64_t> tokens,
                                 int64_t length) {
  if (!tokens || *tokens >= length) return;
  section.refuse(key, fmt::format("is {0} tokens, but a sequence may have {1}, and is never split. Use {1} or more, or "
                                  "lower sequence_length",
                                  *tokens, length));
}

void check_batch_warmup(const Section& section, const PhaseConfig& phase) {
  const auto& [from, steps, tokens] = phase.batch_warmup;
  if (!from && !steps && !tokens) return;
  section.require({"from"});
  if (!steps && !tokens) section.refuse("steps", "is missing. Add it, or tokens");
  if (const int64_t full = phase.global_batch().count; *from >= full) {
    section.refuse(
        "from", fmt::format("is {}, and {} is {}, so the batch would not grow. Lower it, or remove batch_warmup", *from,
                            phase.global_batch_tokens ? "global_batch_tokens" : "global_batch_size", full));
  }
  if (phase.global_batch_tokens) require_room_for_a_sequence(section, "from", from, phase.sequence_length);
}

void check_mask_shares(const Section& section, const MaskShares& shares) {
  if (shares.fates_add_up()) return;
  section.refuse(section.find("mask_replace_prob") != nullptr ? "mask_replace_prob" : "random_replace_prob",
                 fmt::format("is too high: mask_replace_prob is {} and random_replace_prob is {}, and together they "
                             "may be at most 1. Lower one",
                             shares.masked, shares.random));
}

void refuse_pretraining_keys(const Section& section, const PhaseConfig& phase) {
  const MaskShares usual;
  for (const auto& [key, is_set] : {std::pair{"mlm_probability", phase.mask_shares.predicted != usual.predicted},
                                    {"mask_replace_prob", phase.mask_shares.masked != usual.masked},
                                    {"random_replace_prob", phase.mask_shares.random != usual.random}}) {
    if (is_set) section.refuse(key, "is set, but fine-tuning masks no token. Remove it");
  }
  if (!phase.train_data.parts.empty()) {
    section.refuse("train_data", "is a mixture, which only pretraining takes. Give a file or a list of files");
  }
  if (!phase.eval_data.parts.empty()) {
    section.refuse("eval_data",
                   "has named sets, which only pretraining takes. Give a file or a list of files, and score another "
                   "set afterwards with epochs=0");
  }
  if (phase.full_sentences)
    section.refuse("full_sentences", "is true, but fine-tuning keeps its examples apart. Remove it");
  if (phase.whole_documents == true)
    section.refuse("whole_documents", "is true, but fine-tuning reads no shards. Remove it");
  if (phase.global_rope_theta) {
    section.refuse("global_rope_theta", "is for a phase of pretraining. Set model.global_rope_theta in its place");
  }
}

// For a model that has no head for one.
void rule_out_sentence_task(const Section& section, const ModelConfig& model, PhaseConfig& phase) {
  if (const SentenceTask task = phase.sentence_task.value_or(SentenceTask::none); task != SentenceTask::none) {
    section.refuse("sentence_task",
                   fmt::format("is {}, but {} has no head for a sentence task. Set it to none or auto",
                               kSentenceTaskNames.at(static_cast<size_t>(task)), model.family->model_type));
  }
  phase.sentence_task = SentenceTask::none;
}

// `key` is one that asks for them.
void require_single_segments(const Section& section, const char* key, SentenceTask task) {
  if (task == SentenceTask::none) return;
  section.refuse(
      key,
      fmt::format("is true, which gives rows of one segment, but the sentence task is {}. Set sentence_task to none",
                  kSentenceTaskNames.at(static_cast<size_t>(task))));
}

void check_sequence_length(const Section& section, const PhaseConfig& phase, const EmbeddingSpec& embeddings,
                           bool has_weights) {
  if (phase.sequence_length <= embeddings.max_length()) return;
  const int64_t unused = embeddings.first_position_row;
  section.refuse(
      "sequence_length",
      fmt::format("is {}, and the model has {} positions{}. {}", phase.sequence_length, embeddings.max_length(),
                  unused > 0 ? fmt::format(", since they start at row {} of {}", unused, embeddings.position_rows) : "",
                  has_weights && !embeddings.position_table.empty()
                      ? "Lower it: init_from's weights have no more"
                      : fmt::format("Raise model.max_position_embeddings to {}", phase.sequence_length + unused)));
}

}  // namespace

void check_phase(const Section& section, const PhaseConfig& phase) {
  if (section.find("task") != nullptr) refuse_pretraining_keys(section, phase);
  check_schedule(section, phase.schedule);
  require_room_for_a_sequence(section, "global_batch_tokens", phase.global_batch_tokens, phase.sequence_length);
  require_room_for_a_sequence(section, "micro_batch_tokens", phase.micro_batch_tokens, phase.sequence_length);
  check_batch_warmup(section.section("batch_warmup"), phase);
  check_mask_shares(section, phase.mask_shares);
  if (phase.epochs && phase.train_data.parts.size() > 1) {
    section.refuse("epochs",
                   "is set, but each source of a mixture has its own epochs. Give steps or tokens in its place; "
                   "--dry-run then tells each source's passes");
  }
  if (phase.full_sentences && phase.whole_documents == true) {
    section.refuse("whole_documents",
                   "is true, which keeps documents apart, but full_sentences joins them. Remove one of them");
  }
}

void fit_phase_to_run(const Section& section, const Config& config, PhaseConfig& phase) {
  const ModelSpec spec = config.model.spec();
  if (!spec.heads.has_sentence_task()) rule_out_sentence_task(section, config.model, phase);
  const SentenceTask task = phase.sentence_task.value_or(spec.heads.sentence_task);
  if (phase.full_sentences) require_single_segments(section, "full_sentences", task);
  if (phase.whole_documents == true) require_single_segments(section, "whole_documents", task);
  check_sequence_length(section, phase, spec.embeddings, config.init_from.has_value());
  if (ModelConfig model = config.model;
      phase.global_rope_theta && !model.set_global_rope_theta(*phase.global_rope_theta)) {
    section.refuse("global_rope_theta",
                   fmt::format("is set, but {} has no rotary positions. Remove it", model.family->model_type));
  }
  if (phase.micro_batch_tokens && config.device.cudnn_attention) {
    section.refuse("micro_batch_tokens",
                   "is set, but attention is cudnn, whose memory goes by sequences times the longest length. Set "
                   "micro_batch_size in its place, or use attention=fused");
  }
}

}  // namespace bert
