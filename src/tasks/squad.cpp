#include "tasks/squad.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "tasks/squad_scores.h"
#include "tasks/squad_windows.h"

namespace bert {
namespace {

using Tokens = std::vector<Token>;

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

class Squad final : public FinetuningTask {
 public:
  Squad(const Config& config, const SquadOptions& options)
      : FinetuningTask(config, span_head()),
        model_(config.model),
        phase_(config.phases[0]),
        options_(options),
        tokenizer_(*config.tokenizer),
        held_out_(SquadData::read(phase_.eval_data.paths)),
        contexts_(encode_contexts(held_out_)) {
    Samples samples;
    std::set<std::string_view> ids;
    for (const Question& question : held_out_.questions) {
      if (!ids.insert(question.id).second) {
        reject("{} has two questions with the id '{}'. Give each its own", phase_.eval_data.place, question.id);
      }
      layouts_.push_back(add_windows(samples, question, contexts_[question.context], {}));
    }
    set_samples(training_samples(SquadData::read(phase_.train_data.paths)), std::move(samples));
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

  Samples training_samples(const SquadData& data) const {
    const std::vector<Tokens> contexts = encode_contexts(data);
    Samples samples;
    std::vector<std::string> skipped;
    for (const Question& question : data.questions) {
      const Tokens& context = contexts[question.context];
      std::optional<TokenRange> answer;
      if (!question.answers.empty()) answer = locate(question.answers[0], data.contexts[question.context], context);
      if (answer || question.answers.empty()) {
        add_windows(samples, question, context, answer);
      } else {
        skipped.push_back(question.id);
      }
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
  Layout add_windows(Samples& samples, const Question& question, const Tokens& context,
                     std::optional<TokenRange> answer) const {
    std::vector<int32_t> query = tokenizer_.encode(question.text);
    const SequenceTemplate sequence_template = tokenizer_.sequence_template().with_type_count(model_.type_vocab_size);
    const int64_t room = phase_.sequence_length - sequence_template.special_count(SequenceForm::pair);
    query.resize(std::min({std::ssize(query), options_.max_query_length, room - 1}));
    const int64_t offset = sequence_template.start_of_second(std::ssize(query));
    Layout layout{samples.size(), offset,
                  cut_windows(std::ssize(context), room - std::ssize(query), options_.doc_stride)};
    for (const TokenRange& window : layout.windows) {
      std::vector<int32_t> ids(window.size());
      std::ranges::transform(std::span(context).subspan(window.first, window.size()), ids.begin(), &Token::id);
      const TokenSequence sequence = sequence_template.build(query, ids);
      std::vector<int32_t> positions(sequence.tokens.size());
      std::iota(positions.begin(), positions.end(), 0);
      std::vector<int32_t> labels(positions.size());
      const bool is_inside = answer && window.contains(answer->first) && window.contains(answer->end - 1);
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
    return {squad_scores(held_out_, predictions, options_.null_threshold), answers};
  }

  const ModelConfig& model_;
  const PhaseConfig& phase_;
  SquadOptions options_;
  Tokenizer tokenizer_;
  SquadData held_out_;
  std::vector<Tokens> contexts_;  // of held_out_
  std::vector<Layout> layouts_;   // by its questions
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
  };
}

}  // namespace

FinetuningKind squad_kind() {
  return {"squad", 384, values_of(squad_keys(), SquadOptions()), [](const Section& top, const Config& /*config*/) {
            SquadOptions options;
            read_keys(top, squad_keys(), options);
            return [options](const Config& config) { return std::make_shared<Squad>(config, options); };
          }};
}

}  // namespace bert
