#include "model/model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "data/packing.h"
#include "tests/reference/reference_backend.h"
#include "tests/support/awkward_models.h"
#include "tests/support/rig.h"

namespace bert::testing {
namespace {

const ForwardOptions kTraining{.dropout = true, .loss_weights = {0.125, 0.25}};
constexpr BatchLimits kLimits{.sequences = 4, .length = 19, .predictions = 3};

Samples make_samples(bool has_masks) {
  Samples unslotted;
  for (const auto& [length, masked] : {std::pair{19, 3}, {2, 1}, {9, 0}, {17, 2}}) {
    std::vector<int32_t> tokens(length), types(length), positions(masked), ids(masked);
    for (int i = 0; i < length; ++i) {
      tokens[i] = 1 + (i * 7 + length) % 22;
      types[i] = 2 * i / length;
    }
    for (int i = 0; i < masked; ++i) {
      positions[i] = length - 1 - 4 * i;
      ids[i] = (5 * i + length) % 23;
    }
    if (!has_masks) positions = ids = {};
    unslotted.add(tokens, types, positions, ids, length % 2);
  }
  Samples samples;
  for (int slot = 0; slot < unslotted.size(); ++slot) samples.add(unslotted[slot], slot);
  return samples;
}

ModelOptions with_rows_of(const ModelDefinition& model, ModelOptions options) {
  options.limits.sentence_task =
      ParameterTable(model).has_part(ModelPart::pooler) || !model.head->problem_type().empty();
  return options;
}

// A model with the same weights on any back end. They are large, so that no gradient is negligible.
struct Subject {
  Subject(Backend& backend, const ModelConfig& config, bool checkpointing = false)
      : Subject(backend, for_pretraining(config), {kLimits, checkpointing}) {}

  Subject(Backend& backend, const ModelDefinition& whole, const ModelOptions& chosen)
      : backend(backend),
        definition(whole),
        options(with_rows_of(whole, chosen)),
        store(backend, definition),
        model(backend, *store, options) {
    Values weights = Rig(backend).draw(store->table().flat_size(), 0.3);
    const InitializerSpec& initializer = definition.spec.initializer;
    for (const ParameterEntry& entry : store->table().entries()) {
      // What a family starts smaller is smaller here too. Otherwise four pre-norm layers are so sensitive that in fp64
      // one bf16 rounding of the weights moves the gradient by 6%.
      const double scale = initializer.deviation_of(entry.name) < initializer.deviation ? 0.25 : 1;
      for (double& weight : std::span(weights).subspan(entry.offset, entry.size()))
        weight = scale * weight + (entry.role == ParameterEntry::Role::gain ? 1 : 0);
    }
    upload(backend, store->flat().master, weights);
    backend.refresh_weights(store->flat());
    backend.zero(store->flat().grad);
  }

  double loss(const std::vector<int>& slots = {0, 1, 2, 3}, uint64_t key = 99,
              const ForwardOptions& forward = kTraining) {
    std::vector<Sample> chosen;
    chosen.reserve(slots.size());
    for (const int slot : slots) chosen.push_back(samples[slot]);
    PackedBatch batch;
    pack(chosen, {key, options.limits.sentence_task, backend.traits().row_multiple}, batch);
    model->reset_loss_sums();
    model->forward(batch, forward);
    const LossSums sums = model->loss_sums();
    double total = 0;
    for (size_t i = 0; i < sums.size(); ++i) total += sums[i].loss * forward.loss_weights[i];
    return total;
  }

  Values gradient(const std::vector<std::vector<int>>& micro_batches = {{0, 1, 2, 3}}) {
    for (const std::vector<int>& slots : micro_batches) {
      loss(slots);
      model->backward();
    }
    return download(backend, store->flat().grad);
  }

  Backend& backend;
  ModelDefinition definition;
  ModelOptions options;
  Planned<ParameterStore> store;
  Planned<Model> model;
  Samples samples = make_samples(store->table().has_part(ModelPart::mlm_head));
};

double relative_distance(const Values& a, const Values& b) {
  double difference = 0;
  for (size_t i = 0; i < a.size(); ++i) difference += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(difference / std::inner_product(b.begin(), b.end(), b.begin(), 0.0));
}

class ModelGradients : public OnEveryDevice {};
BERT_TEST_ON_EVERY_DEVICE(ModelGradients);

// The differences are taken of the fp64 forward pass, so they are exact to many more digits than the gradients.
TEST_P(ModelGradients, MatchFiniteDifferencesWithDropoutOn) {
  for (const ModelDefinition& model :
       {for_pretraining(awkward_config()), for_pretraining(awkward_config(Activation::gelu_erf)),
        for_pretraining(awkward_albert()), for_pretraining(awkward_stranger()), for_pretraining(awkward_roberta()),
        ModelDefinition(awkward_roberta(), classification_head({"a", "b"})), for_pretraining(awkward_distilbert()),
        for_pretraining(awkward_modernbert()), for_pretraining(awkward_modernbert(true, 2)),
        ModelDefinition(awkward_modernbert(false, 1), classification_head({"a", "b"})),
        ModelDefinition(awkward_modernbert(true, 2), classification_head({"a", "b"}))}) {
    SCOPED_TRACE(model.class_name());
    const std::unique_ptr<Backend> backend = GetParam().open();
    const Values gradient = Subject(*backend, model, {kLimits}).gradient();
    ReferenceBackend exact_backend;
    Subject exact(exact_backend, model, {kLimits});
    Rig directions(exact_backend, 7);
    for (const ParameterEntry& entry : exact.store->table().entries()) {
      const Tensor tensor = entry.in(exact.store->flat().working);
      const Values start = download(exact_backend, tensor);
      Values direction = directions.draw(entry.size());
      // RoBERTa's samples hold its padding token, whose rows get no gradient from the lookup by design.
      const EmbeddingSpec& embeddings = model.spec.embeddings;
      if (embeddings.positions_skip_padding &&
          (entry.name == embeddings.word_table || entry.name == embeddings.position_table)) {
        std::fill_n(direction.begin() + embeddings.padding_token * entry.cols, entry.cols, 0.0);
      }
      const auto loss_at = [&](double distance) {
        for (int64_t i = 0; i < entry.size(); ++i) tensor.as<double>()[i] = start[i] + distance * direction[i];
        return exact.loss();
      };
      const double measured = (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6;
      upload(exact_backend, tensor, start);
      const auto first = gradient.begin() + entry.offset;
      const double predicted = std::inner_product(direction.begin(), direction.end(), first, 0.0);
      const double norm = std::sqrt(std::inner_product(first, first + entry.size(), first, 0.0));
      // Softmax ignores a shift of every score, so the key bias's gradient is zero.
      const bool is_key_bias = entry.name.ends_with("key.bias") || entry.name.ends_with("k_lin.bias");
      if (!is_key_bias) {
        EXPECT_GT(norm, 1e-4) << entry.name;
      }
      EXPECT_NEAR(predicted, measured, 5 * GetParam().tolerance * (is_key_bias ? 1e-2 : norm)) << entry.name;
    }
  }
}

TEST_P(ModelGradients, AreTheSameBitsWithGradientCheckpointing) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  for (const ModelConfig& config : {awkward_config(), awkward_modernbert(true, 5)}) {
    EXPECT_EQ(Subject(*backend, config, true).gradient(), Subject(*backend, config).gradient());
  }
}

// The products have the same rows for the trained tensors, so their bits are the same.
TEST_P(ModelGradients, OfTrainedTensorsAreTheSameBitsWhenOthersAreFrozen) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  Subject whole(*backend, awkward_config());
  whole.gradient();
  for (const std::vector<std::string>& freeze : std::vector<std::vector<std::string>>{
           {"*.embeddings.*", "*.layer.[01].*"}, {"*.bias", "*.query.*", "*_embeddings.*"}, {"*.weight"}}) {
    Subject partial(*backend, {awkward_config(), pretraining_head(), freeze}, {kLimits});
    EXPECT_LT(partial.gradient().size(), whole.store->flat().grad.size());
    for (const ParameterEntry& entry : partial.store->table().entries()) {
      if (!entry.is_trained) continue;
      EXPECT_EQ(download(*backend, partial.store->get(entry.name).grad),
                download(*backend, whole.store->get(entry.name).grad))
          << entry.name;
    }
  }
}

TEST(Model, BackwardEndsAtTheFirstTrainedLayer) {
  const std::unique_ptr<Backend> backend = open_cpu();
  std::string last_place;
  const OpObserver observer = [&](Backend&, const Tensor&, const std::string& place) { last_place = place; };
  Subject(*backend, {awkward_config(), pretraining_head(), {"*.embeddings.*", "*.layer.[01].*"}},
          {.limits = kLimits, .observer = observer})
      .gradient();
  EXPECT_EQ(last_place, "layer 2, op 1 of 7 (linear), in the backward pass");
}

// A slice is at least the device's multiple of rows, so here there are enough masked rows for three on any device.
TEST_P(ModelGradients, AreTheSameWithTheLogitsInSlices) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  const int32_t sequences = narrow<int32_t>(2 * backend->traits().row_multiple / 19 + 1);
  std::vector<int32_t> ids(19);
  std::iota(ids.begin(), ids.end(), 0);
  Samples samples;
  std::vector<int> slots;
  for (int slot = 0; slot < sequences; ++slot) {
    std::vector<int32_t> tokens = ids;
    std::ranges::rotate(tokens, tokens.begin() + slot % 19);
    samples.add(tokens, std::vector<int32_t>(19), ids, tokens, 0);
    slots.push_back(slot);
  }
  ModelConfig config = awkward_distilbert();
  config.num_hidden_layers = 1;
  const BatchLimits limits{sequences, 19, 19};
  Subject whole(*backend, for_pretraining(config), {limits});
  Subject sliced(*backend, for_pretraining(config), {.limits = limits, .max_logit_bytes = 1});
  whole.samples = sliced.samples = samples;
  EXPECT_GE(sliced.model->list_ops(limits.largest()).size(), whole.model->list_ops(limits.largest()).size() + 2);
  EXPECT_LT(relative_distance(sliced.gradient({slots}), whole.gradient({slots})), 1e-5);
  EXPECT_NEAR(sliced.model->loss_sums()[0].loss / whole.model->loss_sums()[0].loss, 1, 1e-6);

  // An evaluation leaves the gradient alone.
  const Values before = download(*backend, sliced.store->flat().grad);
  PackedBatch batch;
  pack(std::vector<Sample>(sequences, samples[0]), {0, false, backend->traits().row_multiple}, batch);
  sliced.model->forward(batch, {});
  EXPECT_EQ(download(*backend, sliced.store->flat().grad), before);
}

TEST(Model, ALargeVocabularyAddsABoundedBuffer) {
  const std::unique_ptr<Backend> backend = open_cpu();
  const auto bytes_at = [&](int64_t vocab_size) {
    Arena dry;
    const ParameterStore store(dry, *backend, for_pretraining({.vocab_size = vocab_size}));
    const ModelOptions options{{64, 512, 80}};
    return Planned<Model>::bytes(*backend, store, options);
  };
  EXPECT_LE(bytes_at(250'002) - bytes_at(16), 256 << 20);  // all the logits would take 5 GB
}

// As in Hugging Face's classes. Each is the share that is dropped, by the op that drops it.
TEST(Model, EachFamilyDropsWhereItsOwnClassDoes) {
  const std::unique_ptr<Backend> backend = open_cpu();
  const auto dropouts_of = [&](ModelConfig config, const std::shared_ptr<const Head>& head) {
    config.num_hidden_layers = 1;
    Subject subject(*backend, {config, head}, {kLimits});
    std::string text;
    for (const Op& op : subject.model->list_ops(kLimits.largest())) {
      if (std::holds_alternative<Linear>(op) || std::holds_alternative<Classify>(op)) text += "dense ";
      const auto* norm = std::get_if<AddNorm>(&op);
      const auto* drop = std::get_if<Drop>(&op);
      if (norm != nullptr || drop != nullptr)
        text += fmt::format("{:.2f} ", (norm != nullptr ? norm->dropout : drop->dropout).threshold / 65536.0);
    }
    return text;
  };
  EXPECT_EQ(dropouts_of(awkward_roberta(), classification_head({"a", "b"})),
            "dense dense 0.15 dense dense 0.15 0.15 dense 0.15 dense ");
  EXPECT_EQ(dropouts_of(awkward_roberta(), span_head()), "dense dense 0.15 dense dense 0.15 dense ");
  EXPECT_EQ(dropouts_of(awkward_distilbert(), classification_head({"a", "b"})),
            "dense dense 0.00 dense dense 0.15 dense 0.30 dense ");
  EXPECT_EQ(dropouts_of(awkward_distilbert(), span_head()), "dense dense 0.00 dense dense 0.15 0.25 dense ");
  EXPECT_EQ(dropouts_of(awkward_roberta(), tagging_head({"a", "b"})), "dense dense 0.15 dense dense 0.15 0.15 dense ");
  EXPECT_EQ(dropouts_of(awkward_distilbert(), tagging_head({"a", "b"})),
            "dense dense 0.00 dense dense 0.15 0.15 dense ");
}

TEST(Model, RecomputingGeluChangesNoBit) {
  for (const ModelConfig& config : {awkward_config(), awkward_modernbert(true, 5)}) {
    EXPECT_EQ(Subject(*open_cpu(2, true), config).gradient(), Subject(*open_cpu(2, false), config).gradient());
  }
}

TEST(Model, CheckpointingKeepsOnlyEachLayersOutput) {
  const std::unique_ptr<Backend> backend = open_cpu();
  const auto bytes_of_a_layer = [&](ModelConfig config, bool checkpointing) {
    const auto bytes_at = [&](int64_t layers) {
      config.num_hidden_layers = layers;
      Arena dry;
      const ParameterStore store(dry, *backend, for_pretraining(config));
      const ModelOptions options{{16, 128, 20, false}, checkpointing};
      return Planned<Model>::bytes(*backend, store, options);
    };
    return bytes_at(13) - bytes_at(12);
  };
  const int64_t one_column = int64_t{16} * 128 * 4;
  const int64_t one_activation = 768 * one_column;
  EXPECT_EQ(bytes_of_a_layer({}, true), one_activation);
  EXPECT_EQ(bytes_of_a_layer({}, false) / one_activation, 12);
  const ModelConfig pre_norm = ModelConfig::defaults_of(family_named("modernbert"));
  EXPECT_EQ(bytes_of_a_layer(pre_norm, true), one_activation + 2 * one_column);  // the stream, and its statistics
  EXPECT_EQ(bytes_of_a_layer(pre_norm, false) / one_activation, 9);
}

// On the reference, whose sums keep their order whatever the row count.
TEST(Model, FillerRowsChangeNoBit) {
  ReferenceBackend padded(16);
  ReferenceBackend plain;
  for (const ModelDefinition& model : {for_pretraining(awkward_config()), for_pretraining(awkward_modernbert()),
                                       ModelDefinition(awkward_modernbert(true), classification_head({"a", "b"}))}) {
    EXPECT_EQ(Subject(padded, model, {kLimits}).gradient(), Subject(plain, model, {kLimits}).gradient());
  }
}

TEST(Model, MicroBatchesAddUpToTheWholeBatchInAnyOrder) {
  const std::unique_ptr<Backend> backend = open_cpu();
  EXPECT_LT(relative_distance(Subject(*backend, awkward_config()).gradient({{3, 0}, {2}, {1}}),
                              Subject(*backend, awkward_config()).gradient()),
            1e-5);
}

TEST(Model, DropoutFollowsTheKeyAndIsOffInEvaluation) {
  const std::unique_ptr<Backend> backend = open_cpu();
  Subject subject(*backend, awkward_config());
  const ForwardOptions evaluation{.loss_weights = {1, 1}};
  EXPECT_EQ(subject.loss({0, 1}, 1), subject.loss({0, 1}, 1));
  EXPECT_NE(subject.loss({0, 1}, 1), subject.loss({0, 1}, 2));
  EXPECT_EQ(subject.loss({0, 1}, 1, evaluation), subject.loss({0, 1}, 2, evaluation));
}

TEST(Model, AGradientReportedCompleteNoLongerChanges) {
  const std::unique_ptr<Backend> backend = open_cpu();
  for (const auto& [config, reports] : {std::pair{awkward_config(), 5U},
                                        {awkward_albert(), 2U},
                                        {awkward_stranger(), 3U},
                                        {awkward_modernbert(), 5U}}) {
    Subject subject(*backend, config);
    std::vector<std::pair<int64_t, Values>> reported;
    subject.loss();
    subject.model->backward(
        [&](int64_t offset) { reported.emplace_back(offset, download(*backend, subject.store->flat().grad)); });
    ASSERT_EQ(reported.size(), reports);
    for (const auto& [offset, then] : reported) {
      EXPECT_TRUE(std::equal(then.begin() + offset, then.end(), reported.back().second.begin() + offset)) << offset;
    }
  }
}

TEST(Model, PositionsStartAtTheRowThatTheSpecNames) {
  const std::unique_ptr<Backend> backend = open_cpu();
  Subject subject(*backend, awkward_stranger());
  const Values gradient = subject.gradient();
  const ParameterEntry& table = subject.store->table().at(subject.definition.spec.embeddings.position_table);
  const auto row = [&](int64_t index) {
    const auto first = gradient.begin() + table.offset + index * table.cols;
    return Values(first, first + table.cols);
  };
  EXPECT_EQ(row(0), Values(table.cols, 0));
  EXPECT_NE(row(1), Values(table.cols, 0));
  EXPECT_NE(row(kLimits.length), Values(table.cols, 0));
}

TEST(AttentionSpec, CountsThePairsWithinItsWindow) {
  EXPECT_EQ(AttentionSpec().pairs(8192), 8192 * 8192);
  EXPECT_EQ(AttentionSpec{.reach = 0}.pairs(7), 7);
  EXPECT_EQ(AttentionSpec{.reach = 1}.pairs(4), 2 + 3 + 3 + 2);
  EXPECT_EQ(AttentionSpec{.reach = 64}.pairs(65), 65 * 65);
  EXPECT_EQ(AttentionSpec{.reach = 64}.pairs(1024), 1024 * 129 - 64 * 65);
}

}  // namespace
}  // namespace bert::testing
