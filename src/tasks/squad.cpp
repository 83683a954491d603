#include "tasks/squad.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "tasks/earlier_run.h"
#include "tasks/squad_language.h"
#include "tasks/squad_scores.h"
#include "tasks/squad_windows.h"
#include "tasks/task_files.h"
#include "tasks/text_losses.h"

namespace bert {
namespace {

using Tokens = std::vector<Token>;
using Ids = std::vector<int32_t>;

// The tokens that an answer touches, if it is where the file says.
std::optional<TokenRange> locate(const Answer& answer, std::string_view context, const Tokens& tokens) {
  size_t begin = 0;
  for (int64_t points = 0; points < answer.start && begin < context.size(); ++points) {
    do {
      ++begin;
    } while (begin < context.size() && (context[begin] & 0xC0) == 0x80);
  }
  if (answer.start < 0 || !context.substr(begin).starts_with(answer.text)) return std::nullopt;
  const std::string_view words = trim(context.substr(begin, answer.text.size()));
  if (words.empty()) return std::nullopt;
  const int64_t from = words.data() - context.data();
  const auto count_while = [&](const auto& holds) { return std::ranges::find_if_not(tokens, holds) - tokens.begin(); };
  const TokenRange range{
      count_while([&](const Token& token) { return std::cmp_less_equal(token.span.end, from); }),
      count_while([&](const Token& token) { return std::cmp_less(token.span.begin, from + std::ssize(words)); })};
  return range.size() > 0 ? std::optional(range) : std::nullopt;
}

void require_answers(const SquadData& data, const std::string& place) {
  const auto unlabelled = std::ranges::find(data.questions, false, &Question::is_labelled);
  if (unlabelled == data.questions.end()) return;
  reject(
      "{}: the question '{}' has no answers to learn from. Give the training split, or mark a question that cannot be "
      "answered with is_impossible",
      place, unlabelled->id);
}

class Squad final : public FinetuningTask {
 public:
  Squad(const Config& config, const SquadOptions& options, const SplitChoice& splits)
      : FinetuningTask(config, span_head()),
        model_(config.model),
        phase_(config.phases[0]),
        options_(options),
        has_finished_(has_finished(config)),
        tokenizer_(*config.tokenizer),
        held_out_(SquadData::read(task_files(phase_.eval_data, splits))),
        contexts_(encode_contexts(held_out_)) {
    Samples samples;
    std::set<std::string_view> ids;
    const std::vector<Ids> queries = encode_questions(held_out_);
    for (size_t i = 0; i < queries.size(); ++i) {
      const Question& question = held_out_.questions[i];
      if (!ids.insert(question.id).second) {
        reject("{} has two questions with the id '{}'. Give each its own", phase_.eval_data.place, question.id);
      }
      layouts_.push_back(add_windows(samples, queries[i], contexts_[question.context], {}));
    }
    const SquadData training = SquadData::read(task_files(phase_.train_data, splits));
    require_answers(training, phase_.train_data.place);
    set_samples(training_samples(training), std::move(samples));
    if (held_out_.questions.empty()) return;
    tell_losses(queries, contexts_, "eval_data");
    warn_of_long_answers();
    choose_scoring(training.is_version_2);
  }

 private:
  struct Layout {
    int64_t first_sample;
    int64_t offset;  // of the context in each sequence
    std::vector<TokenRange> windows;
  };

  std::vector<Tokens> encode_contexts(const SquadData& data) const {
    std::vector<Tokens> contexts;
    for (const std::string& context : data.contexts) {
      contexts.push_back(tokenizer_.encode_with_spans(context));
      progress::tick();
    }
    return contexts;
  }

  std::vector<Ids> encode_questions(const SquadData& data) const {
    std::vector<Ids> queries;
    for (const Question& question : data.questions) {
      // SQuAD has questions with stray spaces around them, which a byte-level tokenizer would make tokens of.
      queries.push_back(tokenizer_.encode(trim(question.text)));
      progress::tick();
    }
    return queries;
  }

  int64_t room_for_text() const {
    return phase_.sequence_length - tokenizer_.sequence_template().special_count(SequenceForm::pair);
  }

  int64_t room_for_question() const { return std::min(options_.max_query_length, room_for_text() - 1); }

  void tell_losses(const std::vector<Ids>& queries, const std::vector<Tokens>& contexts, const char* name) const {
    if (has_finished_) return;
    UnknownTokens unknown(tokenizer_);
    CutTexts cut;
    for (const Tokens& context : contexts) unknown.add(ids_of(context));
    for (const Ids& query : queries) {
      unknown.add(query);
      cut.add(query.size(), room_for_question());
    }
    unknown.warn(name);
    const bool has_room = room_for_question() == options_.max_query_length;
    cut.tell(fmt::format("questions of {}", name), has_room ? "max_query_length" : "sequence_length",
             has_room ? options_.max_query_length : phase_.sequence_length);
  }

  void warn_of_long_answers() const {
    if (has_finished_) return;
    const auto is_too_long = [&](const Answer& answer) {
      return std::ssize(tokenizer_.encode(answer.text)) > options_.max_answer_length;
    };
    const auto out_of_reach = std::ranges::count_if(held_out_.questions, [&](const Question& question) {
      progress::tick();
      return !question.answers.empty() && std::ranges::all_of(question.answers, is_too_long);
    });
    if (10 * out_of_reach <= std::ssize(held_out_.questions)) return;
    log::warn(
        "{} of {} questions of eval_data have only answers of over {} tokens, which cannot be predicted. Raise "
        "max_answer_length",
        out_of_reach, held_out_.questions.size(), options_.max_answer_length);
  }

  void choose_scoring(bool trains_on_version_2) {
    const std::string& place = phase_.eval_data.place;
    const auto labelled = std::ranges::count(held_out_.questions, true, &Question::is_labelled);
    held_out_.is_version_2 =
        options_.has_unanswerable.value_or(held_out_.is_version_2 || (labelled == 0 && trains_on_version_2));
    if (labelled == 0) {
      log::info("eval_data has no answers, so there will be predictions and no scores. {}",
                held_out_.is_version_2 ? "A prediction may be empty"
                                       : "Each question gets an answer, unless unanswerable is true");
      return;
    }
    if (labelled < std::ssize(held_out_.questions)) {
      log::warn("{}: only {} of {} questions have 'answers'. The others get predictions, and are not scored", place,
                labelled, held_out_.questions.size());
    }
    scoring_ = ScorerChoice::of(held_out_, options_.scorer);
    const std::string name = scoring_->name(held_out_.is_version_2);
    if (scoring_->misfit.empty()) {
      log::info("answers are scored by the rules of {}'s script", name);
    } else {
      log::warn(
          "answers are scored by the rules of {}'s script, and the scores are not comparable with published ones: "
          "{}. Run the data set's own script on predictions.json, or set scorer",
          name, scoring_->misfit);
    }
  }

  // SQuAD's own scores keep exactly the keys that its scripts print.
  Json remarks() const {
    const bool is_plain = !scoring_ || (scoring_->scorer == SquadScorer::squad && scoring_->misfit.empty());
    if (is_plain) return Json::object();
    return {{"scorer", scoring_->name(held_out_.is_version_2)}, {"comparable", scoring_->misfit.empty()}};
  }

  Samples training_samples(const SquadData& data) const {
    const std::vector<Tokens> contexts = encode_contexts(data);
    const std::vector<Ids> queries = encode_questions(data);
    tell_losses(queries, contexts, "train_data");
    int64_t split_answers = 0;
    Samples samples;
    std::vector<std::string> skipped;
    for (size_t i = 0; i < queries.size(); ++i) {
      const Question& question = data.questions[i];
      const Tokens& context = contexts[question.context];
      std::optional<TokenRange> answer;
      if (!question.answers.empty()) answer = locate(question.answers[0], data.contexts[question.context], context);
      if (answer || question.answers.empty()) {
        const Layout layout = add_windows(samples, queries[i], context, answer);
        const auto holds_it = [&](const TokenRange& window) { return window.contains(*answer); };
        if (answer && std::ranges::none_of(layout.windows, holds_it)) ++split_answers;
      } else {
        skipped.push_back(question.id);
      }
    }
    if (!has_finished_ && 50 * split_answers > std::ssize(data.questions)) {
      log::warn(
          "{} of {} answers of train_data lie whole in no window, so they are not learned. Raise sequence_length, or "
          "lower doc_stride",
          split_answers, data.questions.size());
    }
    if (skipped.empty()) return samples;
    const std::string message = fmt::format(
        "{}: {} of {} answers are not at their answer_start, first that of '{}'. It counts characters from 0",
        phase_.train_data.place, skipped.size(), data.questions.size(), skipped[0]);
    if (samples.size() == 0) reject("{}", message);
    log::warn("{}. Those questions were skipped", message);
    return samples;
  }

  // A window without the whole answer points at [CLS].
  Layout add_windows(Samples& samples, Ids query, const Tokens& context, std::optional<TokenRange> answer) const {
    const SequenceTemplate sequence_template = tokenizer_.sequence_template().with_type_count(model_.type_vocab_size);
    query.resize(std::min(std::ssize(query), room_for_question()));
    const int64_t offset = sequence_template.start_of_second(std::ssize(query));
    Layout layout{samples.size(), offset,
                  cut_windows(std::ssize(context), room_for_text() - std::ssize(query), options_.doc_stride)};
    for (const TokenRange& window : layout.windows) {
      const Ids ids = ids_of(std::span(context).subspan(window.first, window.size()));
      const TokenSequence sequence = sequence_template.build(query, ids);
      std::vector<int32_t> positions(sequence.tokens.size());
      std::iota(positions.begin(), positions.end(), 0);
      std::vector<int32_t> labels(positions.size());
      const bool is_inside = answer && window.contains(*answer);
      labels[is_inside ? offset + answer->first - window.first : 0] |= SpanLoss::kStart;
      labels[is_inside ? offset + answer->end - 1 - window.first : 0] |= SpanLoss::kEnd;
      samples.add(sequence.tokens, sequence.types, positions, labels, 0);
    }
    progress::tick();
    return layout;
  }

  Judgement judge(const std::vector<Values>& scores) const override {
    std::vector<Prediction> predictions;
    Json answers = Json::object();
    for (const Layout& layout : layouts_) {
      const Question& question = held_out_.questions[predictions.size()];
      const BestSpan best =
          find_best_span(layout.windows, std::span(scores).subspan(layout.first_sample), layout.offset, options_);
      Prediction& prediction = predictions.emplace_back(Prediction{.null_odds = best.null_odds});
      if (best.tokens) {
        const Tokens& tokens = contexts_[question.context];
        const size_t begin = tokens[best.tokens->first].span.begin;
        const std::string_view context = held_out_.contexts[question.context];
        prediction.span = trim(context.substr(begin, tokens[best.tokens->end - 1].span.end - begin));
      }
      // The ids are known to differ, and looking each up would take quadratic time.
      answers.get_ref<Json::object_t&>().emplace_back(
          question.id, prediction.answer(held_out_.is_version_2, options_.null_threshold));
      progress::tick();
    }
    if (!scoring_) return {{}, answers};
    return {squad_scores(held_out_, predictions, options_.null_threshold, scoring_->scorer), answers, remarks()};
  }

  Json held_out_truth() const override {
    Json truth;
    for (const Question& question : held_out_.questions) {
      Json& answers = truth.emplace_back();
      for (const Answer& answer : question.answers) answers.push_back(answer.text);
    }
    return truth;
  }

  const ModelConfig& model_;
  const PhaseConfig& phase_;
  SquadOptions options_;
  bool has_finished_;
  Tokenizer tokenizer_;
  SquadData held_out_;
  std::vector<Tokens> contexts_;         // of held_out_
  std::vector<Layout> layouts_;          // by its questions
  std::optional<ScorerChoice> scoring_;  // none if it has no answers
};

KeyTable<SquadOptions> squad_keys() {
  const KeyType<int64_t> tokens = key_type::integer(1, 1 << 20);
  return {
      {"doc_stride", &SquadOptions::doc_stride, tokens, KeyRole::local, "Tokens from one window's start to the next."},
      {"max_query_length", &SquadOptions::max_query_length, tokens, KeyRole::local,
       "A question is cut to this many tokens."},
      {"max_answer_length", &SquadOptions::max_answer_length, tokens, KeyRole::local,
       "The most tokens in a predicted answer."},
      {"n_best_size", &SquadOptions::n_best_size, tokens, KeyRole::local,
       "The starts and the ends that are tried in a window."},
      {"null_threshold", &SquadOptions::null_threshold, key_type::number({.low = -kNonNegative.high}), KeyRole::local,
       "No answer is given if that scores more than this above the best span."},
      {"unanswerable", &SquadOptions::has_unanswerable, key_type::or_auto(key_type::flag()), KeyRole::local,
       "Whether a question of eval_data may have no answer, as in version 2.0."},
      {"scorer", &SquadOptions::scorer,
       key_type::or_auto(key_type::choice<SquadScorer>(
           {{"squad", SquadScorer::squad}, {"korquad", SquadScorer::korquad}, {"cmrc", SquadScorer::cmrc}})),
       KeyRole::local, "Whose script's rules give the scores. With auto, the language of eval_data decides."},
  };
}

KeyValues squad_values(const SquadOptions& options, const SplitChoice& splits) {
  KeyValues keys = values_of(squad_keys(), options);
  std::ranges::copy(values_of(SplitChoice::keys(), splits), std::back_inserter(keys));
  return keys;
}

}  // namespace

FinetuningKind squad_kind() {
  const auto read = [](const Section& top, const Config& /*config*/) -> TaskSettings {
    SquadOptions options;
    SplitChoice splits;
    read_keys(top, squad_keys(), options);
    read_keys(top, SplitChoice::keys(), splits);
    return {squad_values(options, splits),
            [=](const Config& config) { return std::make_shared<Squad>(config, options, splits); }};
  };
  return {"squad", 384, squad_values({}, {}), read};
}

}  // namespace bert
