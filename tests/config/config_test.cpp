#include "config/config.h"

#include <gmock/gmock.h>

#include <regex>

#include "config/recipe.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

const std::string kClean = R"(output_dir: runs/x
gradient_checkpointing: true
model:
  hidden_size: 64
  num_hidden_layers: 2
  num_attention_heads: 4
  intermediate_size: 128
phases:
  - train_data: data/a
    sequence_length: 128
    global_batch_size: 65536
    steps: 10000
    learning_rate: 0.006
)";

std::string changed(const std::string& from, const std::string& to) {
  return std::regex_replace(kClean, std::regex(from), to);
}

Recipe recipe_of(const Config& config, const std::shared_ptr<const Head>& head = pretraining_head()) {
  return phase_recipe(config, {config.model, head}, config.phases[0], {});
}

std::vector<std::string> changes(const Recipe& saved, const Recipe& current) {
  return changes_since(saved, current, default_family(), RecipePart::all);
}

class ConfigTest : public ::testing::Test {
 protected:
  Config load(const std::string& text, const std::vector<std::string>& overrides = {}) const {
    return Config::load(folder.write("run.yaml", text), overrides);
  }
  std::string refusal(const std::string& text, const std::vector<std::string>& overrides = {}) const {
    return refusal_of([&] { load(text, overrides); });
  }

  ScratchFolder folder;
};

TEST_F(ConfigTest, HasTheDocumentedDefaults) {
  const Config config = load(kClean);
  EXPECT_EQ(config.seed, 42U);
  EXPECT_EQ(config.model.hidden_act, Activation::gelu_tanh);
  EXPECT_EQ(config.model.vocab_size, 30522);
  EXPECT_EQ(config.optimizer.epsilon, 1e-6);
  EXPECT_EQ(config.checkpoint.keep, 3);
  EXPECT_EQ(config.phases[0].schedule.warmup_steps, 0);
  EXPECT_FALSE(config.phases[0].micro_batch_size);
  EXPECT_FALSE(config.device.kind);
}

TEST_F(ConfigTest, ReadsFilesAsPeopleSaveThem) {
  std::string utf16 = "\xFF\xFE";
  for (const char letter : changed("\n", "\r\n")) utf16 += {letter, '\0'};
  const std::vector<std::string> variants = {"\xEF\xBB\xBF" + changed("\n", "\r\n"),
                                             utf16,
                                             utf16.substr(2),
                                             changed("\n", "\r"),
                                             changed("\n", "\r") + "\n",
                                             changed("\n", " \t\n\n"),
                                             "---\n# caf\u00E9\n" + kClean + "...\n",
                                             changed("0.006", "6e-3"),
                                             changed("0.006", "'6E-03'"),
                                             changed("65536", "65_536"),
                                             changed("10000", "1e4"),
                                             changed("true", "True"),
                                             changed("true", "yes"),
                                             kClean + "tokenizer: None\ndevice: AUTO"};
  const Config clean = load(kClean);
  for (const std::string& variant : variants) {
    const Config config = load(variant);
    EXPECT_EQ(recipe_of(config), recipe_of(clean)) << variant;
    EXPECT_EQ(config.output_dir, "runs/x");
    EXPECT_THAT(config.phases[0].train_data.paths, ElementsAre("data/a"));
    EXPECT_TRUE(config.gradient_checkpointing);
  }
}

TEST_F(ConfigTest, NamesTheLineAndTheRemedy) {
  const std::vector<std::array<std::string, 3>> cases = {
      {changed("learning_rate", "learning_rat"), "line 13", "Did you mean 'learning_rate'"},
      {changed("hidden_size", "hiden_size"), "line 4", "Did you mean 'hidden_size'"},
      {kClean + "    warmup: 3\n", "line 14", "Did you mean 'warmup_"},
      {changed("heads: 4", "heads: 5"), "line 6", "does not divide hidden_size 64"},
      {changed("65536", "65,536"), "line 11", "not a whole number"},
      {changed("10000", "10.000"), "line 12", "not a whole number"},
      {changed("10000", "0"), "line 12", "from 1 to"},
      {changed("0.006", "0,006"), "line 13", "not a number"},
      {changed("0.006", "inf"), "line 13", "finite"},
      {changed("0.006", "[1]"), "line 13", "single value"},
      {changed("true", "maybe"), "line 2", "true or false"},
      {changed("    steps: 10000\n", ""), "line 9", "steps is missing"},
      {changed("  hidden_size: 64\n", ""), "line 3", "hidden_size is missing"},
      {changed("length: 128", "length: 128\n    steps: 1"), "line 13", "already set at"},
      {changed("  hidden_size", "\thidden_size"), "line 4", "tab"},
      {changed(": 64", ":\u00A064"), "line 4", "non-breaking space"},
      {changed("runs/x", "\u201Cruns/x\u201D"), "line 1", "typographic quotes"},
      {changed("runs/x", "caf\xE9"), "line 1", "UTF-8"},
      {kClean + "# caf\xE9\n", "line 14", "UTF-8"},
      {changed("data/a", "[a"), "line ", "not valid YAML"},
      {changed("- train", "  train"), "line 8", "must be a list"},
      {kClean + "    epochs: 1\n", "line 14", "together with steps"},
      {kClean + "optimizer: {name: sgd}", "line 14", "one of: lamb, adamw"},
      {kClean + "optimizer: lamb", "line 14", "'key: value'"},
      {kClean + "---\nseed: 1", "line 15", "second YAML document"},
      {kClean + "a: &a [*a]", "line 14", "aliases"},
      {"# nothing", "run.yaml", "is empty"}};
  for (const auto& [text, place, remedy] : cases) {
    EXPECT_THAT(refusal(text), AllOf(HasSubstr("run.yaml"), HasSubstr(place), HasSubstr(remedy)));
  }
}

TEST_F(ConfigTest, OverridesAreDottedKeysWithYamlValues) {
  const Config config = load(kClean, {"phases.1.epochs=1.5", "optimizer.beta1=0.8", "output_dir=a #1: b=c",
                                      "phases.1.train_data=[x, 'y,z']", "phases.1.eval_data=*.hdf5",
                                      "phases.2={train_data: b, sequence_length: 600, global_batch_size: 2, steps: 3}",
                                      "phases.2.learning_rate=1e-3", "gradient_checkpointing=null"});
  EXPECT_EQ(config.phases[0].epochs, 1.5);
  EXPECT_EQ(config.optimizer.beta1, 0.8);
  EXPECT_EQ(config.output_dir, "a #1: b=c");
  EXPECT_THAT(config.phases[0].train_data.paths, ElementsAre("x", "y,z"));
  EXPECT_THAT(config.phases[0].eval_data.paths, ElementsAre("*.hdf5"));
  EXPECT_EQ(config.phases[1].schedule.peak_rate, 1e-3);
  EXPECT_EQ(config.model.max_position_embeddings, 600);
  EXPECT_FALSE(config.gradient_checkpointing);

  EXPECT_THAT(refusal(kClean, {"phases.0.steps=1"}), HasSubstr("count from 1"));
  EXPECT_THAT(refusal(kClean, {"sede=1"}), HasSubstr("argument 'sede=1': unknown key 'sede'. Did you mean 'seed'"));
  EXPECT_THAT(refusal(kClean, {"phases.1.max_steps=1"}), HasSubstr("Did you mean 'steps'"));
  for (const char* far : {"wandb=1", "gpus=4", "phases.1.lr=1", "phases.1.dropout=0", "optimizer.momentum=0.9"}) {
    EXPECT_THAT(refusal(kClean, {far}), AllOf(HasSubstr("The keys here are"), Not(HasSubstr("Did you mean")))) << far;
  }
  EXPECT_THAT(refusal(kClean, {"seed"}), HasSubstr("not KEY=VALUE"));
  EXPECT_THAT(refusal(kClean, {"model.max_position_embeddings=64"}), HasSubstr("line 10"));
}

TEST_F(ConfigTest, AKeyInTokensReplacesTheFilesKeyInStepsOrSequences) {
  const PhaseConfig phase =
      load(kClean + "    warmup_steps: 5\n    batch_warmup: {from: 128, steps: 9}\n",
           {"phases.1.tokens=1.7T", "phases.1.global_batch_tokens=4M", "phases.1.warmup_tokens=3e9",
            "phases.1.batch_warmup.tokens=50B", "phases.1.micro_batch_tokens=16_384"})
          .phases[0];
  EXPECT_EQ(phase.tokens, 1'700'000'000'000);
  EXPECT_EQ(phase.global_batch_tokens, 4'000'000);
  EXPECT_EQ(phase.warmup_tokens, 3'000'000'000);
  EXPECT_EQ(phase.batch_warmup.tokens, 50'000'000'000);
  EXPECT_EQ(phase.micro_batch_tokens, 16384);
  EXPECT_FALSE(phase.batch_warmup.steps);
  EXPECT_EQ(phase.schedule.steps + phase.schedule.warmup_steps + phase.global_batch_size, 0);
}

TEST_F(ConfigTest, RefusesAPhaseWhoseKeysContradictEachOther) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"tokens=1B", "epochs=1"}, "is set together with"},
      {{"tokens=50G"}, "tokens is '50G', which is not a whole count"},
      {{"tokens=0K"}, "tokens is 0K. Use a value from 1"},
      {{"global_batch_tokens=100"}, "global_batch_tokens is 100 tokens, but a sequence may have 128"},
      {{"micro_batch_tokens=127"}, "micro_batch_tokens is 127 tokens, but a sequence may have 128"},
      {{"batch_warmup={steps: 3}"}, "batch_warmup.from is missing"},
      {{"batch_warmup={from: 3}"}, "batch_warmup.steps is missing. Add it, or tokens"},
      {{"batch_warmup={from: 3, steps: 1, tokens: 1}"}, "batch_warmup.tokens is set together with steps"},
      {{"batch_warmup={from: 65536, steps: 1}"}, "so the batch would not grow"},
      {{"batch_warmup={from: 8, steps: 1}", "global_batch_tokens=1M"}, "batch_warmup.from is 8 tokens"},
      {{"decay_steps=0"}, "decay_steps has an effect only on the schedule wsd"},
      {{"decay_shape=cosine"}, "decay_shape has an effect only"},
      {{"final_learning_rate=1e-5"}, "final_learning_rate has an effect only"},
      {{"schedule=wsd"}, "Add decay_steps or decay_ratio"},
      {{"schedule=wsd", "decay_steps=1", "decay_ratio=0.1"}, "decay_ratio is set together with decay_steps"},
      {{"schedule=wsd", "decay_steps=1", "final_learning_rate=1"}, "above the learning_rate"},
      {{"mlm_probability=0"}, "mlm_probability is 0. Use a finite number above 0"},
      {{"mask_replace_prob=1"}, "mask_replace_prob is 1 and random_replace_prob is 0.1"},
      {{"whole_documents=true"}, "whole_documents is true, which gives rows of one segment"},
      {{"whole_documents=true", "full_sentences=true"}, "full_sentences joins them"},
      {{"global_rope_theta=160000"}, "global_rope_theta is set, but bert has no rotary positions"}};
  for (auto [overrides, message] : cases) {
    for (std::string& assignment : overrides) assignment.insert(0, "phases.1.");
    EXPECT_THAT(refusal(kClean, overrides), HasSubstr(message));
  }
  EXPECT_THAT(refusal(kClean, {"attention=cudnn", "phases.1.micro_batch_tokens=4096"}),
              HasSubstr("attention is cudnn"));
}

TEST_F(ConfigTest, WarnsOfAdamWsDecayUnderStableAdamW) {
  const std::string stable = "optimizer.name=stable_adamw";
  const std::string rate = "phases.1.learning_rate=8e-4";
  EXPECT_THAT(load(kClean, {stable, rate}).warnings,
              ElementsAre(HasSubstr("AdamW's 12.5. For AdamW's 0.01, use 8e-06")));
  EXPECT_THAT(load(kClean, {stable, rate, "optimizer.weight_decay=1e-5"}).warnings, ElementsAre());
  EXPECT_THAT(load(kClean, {"optimizer.name=adamw", rate}).warnings, ElementsAre());
}

TEST_F(ConfigTest, TheResumeGuardKnowsTheKeysOfTokensMasksAndDecay) {
  const auto changed_by = [&](const std::vector<std::string>& overrides) {
    return changes(recipe_of(load(kClean)), recipe_of(load(kClean, overrides)));
  };
  EXPECT_THAT(changed_by({"phases.1.micro_batch_tokens=4096", "phases.1.decay_shape=1-sqrt"}), ElementsAre());
  EXPECT_THAT(changed_by({"phases.1.tokens=2K", "phases.1.warmup_tokens=1K", "phases.1.global_batch_tokens=500",
                          "phases.1.batch_warmup={from: 200, steps: 3}", "phases.1.mlm_probability=0.3"}),
              ElementsAre("phase.batch_warmup.from: not set -> 200", "phase.batch_warmup.steps: not set -> 3",
                          "phase.global_batch_size: 65536 -> not set", "phase.global_batch_tokens: not set -> 500",
                          "phase.length: 10000 steps -> 2000 tokens", "phase.mlm_probability: 0.15 -> 0.3",
                          "phase.warmup: 0 steps -> 1000 tokens"));
  EXPECT_THAT(changed_by({"phases.1.schedule=wsd", "phases.1.decay_ratio=0.1"}),
              ElementsAre("phase.decay_ratio: not set -> 0.1", "phase.schedule: linear -> wsd"));
}

TEST_F(ConfigTest, PhasesMayShareKeysThroughAnchors) {
  const Config config = load(changed("- train_data", "- &first\n    train_data") + "  - {<<: *first, steps: 7}\n");
  EXPECT_EQ(config.phases[1].schedule.steps, 7);
  EXPECT_EQ(config.phases[1].global_batch_size, 65536);
}

TEST_F(ConfigTest, AModelFileHasHuggingFacesDefaults) {
  const Path file =
      folder.write("m/config.json", R"({"hidden_size": 24, "id2label": {"0": "a"}, "directionality": 1})");
  const Config config = load(kClean, {"model=" + file.string(), "model.num_hidden_layers=3"});
  EXPECT_EQ(config.model.hidden_size, 24);
  EXPECT_EQ(config.model.num_hidden_layers, 3);
  EXPECT_EQ(config.model.intermediate_size, 3072);
  EXPECT_EQ(config.model.hidden_act, Activation::gelu_erf);
  folder.write("m/config.json", R"({"position_embedding_type": "relative_key"})");
  EXPECT_THAT(refusal(kClean, {"model=" + file.string()}), HasSubstr("config.json: position_embedding_type"));
}

TEST_F(ConfigTest, WarnsOfAKeyThatChangesWhatPretrainedWeightsCompute) {
  const std::string start = "init_from=" + folder.write("m/config.json", "{}").parent_path().string();
  EXPECT_THAT(load(kClean, {start, "model.hidden_act=gelu", "model.hidden_dropout_prob=0"}).warnings, ElementsAre());
  EXPECT_THAT(load(kClean, {start, "model.hidden_act=gelu_new", "model.layer_norm_eps=1e-5"}).warnings,
              ElementsAre(EndsWith("model.hidden_act=gelu"), EndsWith("model.layer_norm_eps=1e-12")));
}

TEST_F(ConfigTest, TheTokenizerGivesTheVocabularyAndPadding) {
  const auto with_vocabulary = [&](const std::string& text) {
    return load(kClean, {"tokenizer=" + folder.write("words.txt", text).string()});
  };
  const Config clean = with_vocabulary("[MASK]\n[PAD]\nthe\n");
  EXPECT_EQ(clean.model.vocab_size, 3);
  EXPECT_EQ(clean.model.pad_token_id, 1);
  EXPECT_THAT(clean.tokenizer->contents.at("tokenizer_config.json"), HasSubstr("\"do_lower_case\": true"));
  EXPECT_EQ(with_vocabulary("\xEF\xBB\xBF[MASK]\r\n[PAD] \r\nthe\r\n\r\n").tokenizer->contents,
            clean.tokenizer->contents);
  EXPECT_THAT(with_vocabulary("[MASK]\nThe").tokenizer->contents.at("tokenizer_config.json"), HasSubstr("false"));
  EXPECT_THAT(refusal_of([&] { with_vocabulary("[MASK]\ncaf\xE9\n"); }), HasSubstr("line 2 is not UTF-8"));
  EXPECT_THAT(refusal_of([&] { with_vocabulary("[MASK]\t0\n"); }), HasSubstr("one token a line"));
}

TEST_F(ConfigTest, TheResumeGuardNoticesAChangedListOrObject) {
  const Config config = load(kClean);
  EXPECT_THAT(changes(recipe_of(config), recipe_of(config)), ElementsAre());
  EXPECT_THAT(changes(recipe_of(config), recipe_of(config, span_head())),
              ElementsAre(R"(model.architectures: ["BertForPreTraining"] -> ["BertForQuestionAnswering"])"));
  EXPECT_THAT(
      changes(recipe_of(config, classification_head({"a", "b"})), recipe_of(config, classification_head({"b", "a"}))),
      ElementsAre(HasSubstr("model.id2label"), HasSubstr("model.label2id")));
}

TEST_F(ConfigTest, TheResumeGuardNoticesAKeyOnOneSideOnly) {
  const Recipe without = recipe_of(load(kClean));
  const Recipe with = recipe_of(load(kClean, {"model.classifier_dropout=0.2"}));
  EXPECT_THAT(changes(without, with), ElementsAre("model.classifier_dropout: not set -> 0.2"));
  EXPECT_THAT(changes(with, without), ElementsAre("model.classifier_dropout: 0.2 -> not set"));
}

TEST_F(ConfigTest, AKeyThatIsNewerThanTheCheckpointHadItsDefault) {
  Recipe older = recipe_of(load(kClean));
  ASSERT_EQ(older.erase("optimizer.beta1"), 1U);
  EXPECT_THAT(changes(older, recipe_of(load(kClean))), ElementsAre());
  EXPECT_THAT(changes(older, recipe_of(load(kClean, {"optimizer.beta1=0.8"}))),
              ElementsAre("optimizer.beta1: 0.9 -> 0.8"));
}

TEST_F(ConfigTest, RanksMustShareAllButTheirLocalKeys) {
  const auto differing = [&](const std::vector<std::string>& overrides) {
    return differences(shared_settings(load(kClean)), shared_settings(load(kClean, overrides)));
  };
  EXPECT_THAT(differing({"threads=3", "output_dir=elsewhere", "phases.1.train_data=moved"}), ElementsAre());
  EXPECT_THAT(differing({"phases.1.masking=ngram", "eval.every_steps=3"}),
              ElementsAre("eval.every_steps: 500 -> 3", "phases.1.masking: token -> ngram"));
}

TEST(JsonSettings, KeepNestedValues) {
  const ScratchFolder folder;
  const Setting settings =
      read_json_settings(folder.write("config.json", R"({"rope": {"full": {"theta": 1e4}}, "kinds": ["a", "b"]})"));
  const Section top(settings, "");
  EXPECT_EQ(top.section("rope").section("full").number("theta", kPositive), 1e4);
  EXPECT_THAT(top.texts("kinds"), ElementsAre("a", "b"));
}

TEST(ShippedConfigs, HoldThePublishedRecipes) {
  std::filesystem::current_path(BERT_SOURCE_DIR);
  const Config large = Config::load("configs/bert-large-lamb.yaml", {});
  EXPECT_EQ(large.device.kind, DeviceRequest::Kind::cuda);
  EXPECT_EQ(large.phases[0].schedule.steps * large.phases[0].global_batch_size, int64_t{7038} * 65536);
  EXPECT_EQ(large.phases[1].schedule.steps * large.phases[1].global_batch_size, int64_t{1563} * 32768);
  EXPECT_DOUBLE_EQ(large.phases[0].schedule.rate(2001), 6e-3);
  const Config nvidia = Config::load("configs/bert-large-lamb-nvidia.yaml", {});
  EXPECT_NEAR(nvidia.phases[1].schedule.rate(201), 3.73395e-3, 1e-8);
  EXPECT_FALSE(nvidia.phases[1].reset_optimizer);
}

}  // namespace
}  // namespace bert::testing
