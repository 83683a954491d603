#include "model/heads.h"

namespace bert {
namespace {

// A dense layer with room for what it writes.
class Projection {
 public:
  Projection(Arena& arena, const Dense& dense, Activation activation, int64_t rows)
      : op_{.weight = dense.weight,
            .bias = dense.bias,
            .output = arena.take_variable(dense.weight.working.dtype, rows, dense.weight.master.rows),
            .activation = activation} {
    const Tensor& output = op_.output.value;
    if (activation != Activation::none) op_.pre_activation = arena.take(output.dtype, rows, output.cols);
  }

  const Tensor& room() const { return op_.output.value; }

  // Returns its output.
  Variable append(std::vector<Op>& ops, const Variable& input) const {
    Linear sized = op_;
    sized.input = input;
    sized.output = op_.output.first_rows(input.value.rows);
    sized.pre_activation = op_.pre_activation.first_rows(input.value.rows);
    ops.emplace_back(sized);
    return sized.output;
  }

 private:
  Linear op_;
};

// The masked tokens, through the word table.
class TokenHead final : public Head {
 public:
  TokenHead(Arena& arena, const ParameterStore& parameters, int64_t rows, const Tensor& totals)
      : transform_(arena, parameters.dense(parameters.names().token_transform), parameters.config().hidden_act, rows),
        norm_(parameters.layer_norm(parameters.names().token_norm, transform_.room(), arena.take(DType::f32, rows, 1))),
        features_(arena.take_variable(transform_.room().dtype, rows, transform_.room().cols)),
        words_(parameters.get(parameters.names().word_table)),
        decoder_{parameters.padded_word_table(), parameters.get(parameters.names().token_bias)},
        logits_(arena.take(transform_.room().dtype, rows, decoder_.weight.master.rows)),
        totals_(totals) {}

  void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                  const ForwardOptions& pass) const override {
    const int64_t rows = batch.masked_rows();
    const Variable transformed = transform_.append(ops, kept.row_range(batch.sentence_rows, rows));
    const Variable features = features_.first_rows(rows);
    ops.emplace_back(AddNorm{.input = transformed, .norm = first_rows(norm_, rows), .output = features});
    if (pass.predicts) {
      ops.emplace_back(Linear{features, words_, decoder_.bias, {logits_.view(0, rows, words_.master.rows)}});
      return;
    }
    ops.emplace_back(Classify{.input = features,
                              .weight = decoder_.weight,
                              .bias = decoder_.bias,
                              .labels = batch.labels.row_range(batch.sentence_rows, rows),
                              .gradient_scale = pass.token_scale,
                              .logits = logits_.first_rows(rows),
                              .totals = totals_});
  }

 private:
  Projection transform_;
  LayerNorm norm_;
  Variable features_;  // [masked rows, the tables' width]
  Parameter words_;
  Dense decoder_;
  Tensor logits_;
  Tensor totals_;
};

// A class or a number for each sequence, from its pooled first row: NSP, SOP, classification or regression.
class SentenceHead final : public Head {
 public:
  SentenceHead(Arena& arena, const ParameterStore& parameters, int64_t rows, const Tensor& totals)
      : config_(parameters.config()),
        pooler_(arena, parameters.dense(parameters.names().pooler), Activation::tanh, rows),
        dropped_(arena.take_variable(pooler_.room().dtype, rows, config_.hidden_size)),
        classifier_(parameters.dense(parameters.names().classifier)),
        scorer_(arena, classifier_, Activation::none, rows),
        logits_(arena.take(pooler_.room().dtype, rows, round_up(scorer_.room().cols, Classify::kLogitAlignment))),
        totals_(totals) {}

  void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                  const ForwardOptions& pass) const override {
    const int64_t rows = batch.sentence_rows;
    if (rows == 0) return;
    Variable pooled = pooler_.append(ops, kept.first_rows(rows));
    if (const Dropout dropout = pass.dropout_at(config_.num_hidden_layers + 1, 0, config_.pooled_dropout());
        dropout.active()) {
      ops.emplace_back(Drop{pooled, batch.kept_row_keys.first_rows(rows), dropout, dropped_.first_rows(rows)});
      pooled = dropped_.first_rows(rows);
    }
    if (pass.predicts) {
      scorer_.append(ops, pooled);
    } else if (config_.head.is_regression()) {
      const Variable scores = scorer_.append(ops, pooled);
      const Tensor targets{batch.labels.data, DType::f32, rows, 1};  // the labels hold a float's bits
      ops.emplace_back(SquaredError{scores, targets, pass.sentence_scale, totals_.view(0, 1, 1)});
    } else {
      ops.emplace_back(Classify{.input = pooled,
                                .weight = classifier_.weight,
                                .bias = classifier_.bias,
                                .labels = batch.labels.first_rows(rows),
                                .gradient_scale = pass.sentence_scale,
                                .logits = logits_.first_rows(rows),
                                .totals = totals_});
    }
  }

 private:
  const ModelConfig& config_;
  Projection pooler_;
  Variable dropped_;
  Dense classifier_;
  Projection scorer_;
  Tensor logits_;
  Tensor totals_;
};

// An answer's first and last token. Its samples list every position as masked, with SpanLoss's labels for ids.
class SpanHead final : public Head {
 public:
  SpanHead(Arena& arena, const ParameterStore& parameters, int64_t rows, const Tensor& totals)
      : scorer_(arena, parameters.dense(parameters.names().classifier), Activation::none, rows), totals_(totals) {}

  void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                  const ForwardOptions& pass) const override {
    const Variable scores = scorer_.append(ops, kept.first_rows(batch.kept()));
    if (pass.predicts) return;
    ops.emplace_back(SpanLoss{scores, batch.offsets, batch.labels, pass.sentence_scale, totals_.view(0, 1, 1)});
  }

 private:
  Projection scorer_;
  Tensor totals_;
};

}  // namespace

std::vector<std::unique_ptr<Head>> make_heads(Arena& arena, const ParameterStore& parameters, const DeviceBatch& room,
                                              const Tensor& totals) {
  using enum HeadConfig::Kind;
  const HeadConfig::Kind kind = parameters.config().head.kind;
  const Tensor of_tokens = totals.row_range(0, 1);
  const Tensor of_sentences = totals.row_range(1, 1);
  std::vector<std::unique_ptr<Head>> heads;
  if (kind == pretraining)
    heads.push_back(std::make_unique<TokenHead>(arena, parameters, room.masked_rows(), of_tokens));
  if (kind == spans) {
    heads.push_back(std::make_unique<SpanHead>(arena, parameters, room.kept(), of_sentences));
  } else {
    heads.push_back(std::make_unique<SentenceHead>(arena, parameters, room.sentence_rows, of_sentences));
  }
  return heads;
}

}  // namespace bert
