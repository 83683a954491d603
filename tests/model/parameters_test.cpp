// Which tensors a model has, and how new ones are drawn.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/parameter_store.h"
#include "tests/support/awkward_models.h"
#include "tests/support/rig.h"

namespace bert::testing {
namespace {

TEST(ParameterTable, HasThePublishedCounts) {
  const ParameterTable large(for_pretraining(
      {.hidden_size = 1024, .num_hidden_layers = 24, .num_attention_heads = 16, .intermediate_size = 4096}));
  EXPECT_EQ(large.parameter_count(), 336'226'108);
  EXPECT_EQ(large.entries().size(), 398U);
  EXPECT_EQ(std::ranges::count_if(large.entries(), &ParameterEntry::decays), 150);
  EXPECT_EQ(ParameterTable(for_pretraining({})).parameter_count(), 110'106'428);
  const ModelConfig albert{
      .vocab_size = 30000, .family = &family_named("albert"), .family_values = {{"embedding_size", 128}}};
  EXPECT_EQ(ParameterTable(for_pretraining(albert)).parameter_count(), 11'813'810);
  const auto published = [](const char* type) { return ModelConfig::as_published(family_named(type)); };
  EXPECT_EQ(ParameterTable(for_pretraining(published("distilbert"))).parameter_count(), 66'985'530);
  ModelConfig roberta = published("roberta");
  roberta.max_position_embeddings = 514;
  EXPECT_EQ(ParameterTable(for_pretraining(roberta)).parameter_count(), 124'697'433);
  ModelConfig modernbert = published("modernbert");
  EXPECT_EQ(ParameterTable(for_pretraining(modernbert)).parameter_count(), 149'655'232);
  modernbert.num_hidden_layers = 28;
  modernbert.hidden_size = 1024;
  modernbert.intermediate_size = 2624;
  EXPECT_EQ(ParameterTable(for_pretraining(modernbert)).parameter_count(), 395'881'664);
}

TEST(ParameterTable, HasOnlyTheTensorsThatTheSpecNames) {
  const ParameterTable table(for_pretraining(awkward_stranger()));
  std::vector<std::string> of_encoder;
  for (const ParameterEntry& entry : table.entries()) {
    if (entry.part == ModelPart::encoder) of_encoder.push_back(entry.name);
  }
  EXPECT_EQ(of_encoder.size(), 4U + 2 * 8);
  EXPECT_TRUE(std::ranges::all_of(of_encoder, [](const std::string& name) { return name.ends_with(".weight"); }));
}

TEST(ParameterStore, InitialisesAsHuggingFaceDoes) {
  const std::unique_ptr<Backend> backend = open_cpu();
  const ModelDefinition model =
      for_pretraining({.vocab_size = 999, .hidden_size = 101, .num_hidden_layers = 1, .num_attention_heads = 1});
  Planned<ParameterStore> store(*backend, model);
  store->initialize_all(1);
  const auto values_of = [&](const std::string& name) { return download(*backend, store->get(name).master); };
  const Values words = values_of(model.spec.embeddings.word_table);
  EXPECT_EQ(Values(words.begin(), words.begin() + 101), Values(101, 0));
  EXPECT_NEAR(std::accumulate(words.begin(), words.end(), 0.0) / words.size(), 0, 3e-4);
  EXPECT_NEAR(std::sqrt(std::inner_product(words.begin(), words.end(), words.begin(), 0.0) / words.size()), 0.02, 2e-4);
  EXPECT_GT(std::ranges::max(words), 0.07);  // not truncated
  EXPECT_EQ(values_of("bert.embeddings.LayerNorm.weight"), Values(101, 1));
  EXPECT_EQ(values_of("bert.pooler.dense.bias"), Values(101, 0));
  EXPECT_NE(values_of("bert.pooler.dense.weight"), values_of("cls.predictions.transform.dense.weight"));
}

TEST(ParameterStore, CutsOffAndScalesAsTheSpecSays) {
  const std::unique_ptr<Backend> backend = open_cpu();
  ModelConfig config = awkward_modernbert(false, 8);
  config.hidden_size = config.intermediate_size = 144;
  const ModelDefinition model(config, classification_head(std::vector<std::string>(100, "a")));
  Planned<ParameterStore> store(*backend, model);
  store->initialize_all(1);
  constexpr double kDeviationWithinTwo = 0.8796;  // of a standard normal distribution that is cut there
  for (const auto& [name, deviation] : {std::pair{"model.layers.3.attn.Wqkv.weight", 0.02},
                                        {"model.layers.3.mlp.Wi.weight", 0.02},
                                        {"model.layers.0.attn.Wo.weight", 0.005},
                                        {"model.layers.7.mlp.Wo.weight", 0.005},
                                        {"head.dense.weight", 0.005},
                                        {"classifier.weight", 1.0 / 12}}) {
    const Values values = download(*backend, store->get(name).master);
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    EXPECT_NEAR(std::sqrt(squares / values.size()) / deviation, kDeviationWithinTwo, 0.015) << name;
    const auto [least, most] = std::ranges::minmax(values);
    EXPECT_NEAR(most / deviation, 1.99, 0.0101) << name;
    EXPECT_NEAR(least / deviation, -1.99, 0.0101) << name;
  }
}

}  // namespace
}  // namespace bert::testing
