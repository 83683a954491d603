// A mixture's sources and named evaluation sets, as a config gives them.
#include <gmock/gmock.h>

#include "config/config.h"
#include "config/recipe.h"
#include "model/heads/heads.h"
#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kMixedConfig =
    R"(model: {hidden_size: 8, num_hidden_layers: 1, num_attention_heads: 2, intermediate_size: 8}
phases:
  - train_data:
      - &web {name: web, path: &shards shards/web, weight: 0.7}
      - {<<: *web, name: papers, path: [shards/a, 'shards/b*'], weight: 0.3}
    eval_data: {web: *shards, papers: [shards/a, shards/b]}
    sequence_length: 16
    global_batch_size: 10
    steps: 5
    learning_rate: 0.1
)";

class NamedData : public ::testing::Test {
 protected:
  // The overrides are of the phase's keys.
  Config load(std::vector<std::string> overrides = {}) const {
    for (std::string& text : overrides) text.insert(0, "phases.1.");
    return Config::load(folder.write("run.yaml", kMixedConfig), overrides);
  }
  std::vector<std::string> changes_by(const std::vector<std::string>& overrides) const {
    const auto recipe = [](const Config& config) {
      return phase_recipe(config, {config.model, pretraining_head()}, config.phases[0], {});
    };
    return changes_since(recipe(load()), recipe(load(overrides)), default_family(), RecipePart::without_data);
  }

  ScratchFolder folder;
};

TEST_F(NamedData, IsReadWithAnchorsListsAndGlobs) {
  const PhaseConfig phase = load().phases[0];
  ASSERT_EQ(phase.train_data.parts.size(), 2U);
  const DataSource& papers = phase.train_data.parts[0];
  EXPECT_EQ(papers.name, "papers");
  EXPECT_EQ(papers.share, 0.3);
  EXPECT_THAT(papers.paths, ElementsAre("shards/a", "shards/b*"));
  EXPECT_THAT(papers.place, HasSubstr("line 5: phases.1.train_data.2.path"));
  EXPECT_THAT(phase.eval_data.parts.at(1).paths, ElementsAre("shards/web"));
}

TEST_F(NamedData, TheOrderAndTheScaleOfTheWeightsAreNoChange) {
  EXPECT_THAT(changes_by({"train_data=[{name: papers, path: b, weight: 30}, {name: web, path: a, weight: 70}]"}),
              ElementsAre());
  EXPECT_THAT(changes_by({"train_data.1.weight=0.07", "train_data.2.weight=0.03"}), ElementsAre());
}

TEST_F(NamedData, AnOverrideGoesByNameOrNumberAndNullRemoves) {
  for (const char* text : {"train_data.web.weight=0.9", "train_data.1.weight=0.9"}) {
    EXPECT_THAT(changes_by({text}),
                ElementsAre("phase.train_data.papers.weight: 0.3 -> 0.25", "phase.train_data.web.weight: 0.7 -> 0.75"));
  }
  const PhaseConfig phase = load({"train_data.web=null", "eval_data.papers=null", "epochs=2"}).phases[0];
  EXPECT_EQ(phase.train_data.parts.at(0).share, 1);
  EXPECT_THAT(phase.eval_data.paths, ElementsAre("shards/web"));
  EXPECT_EQ(load({"train_data.3={name: code, path: c, weight: 1}"}).phases[0].train_data.parts.at(0).share, 0.5);
}

TEST_F(NamedData, RanksMustAgreeOnSharesAndSets) {
  EXPECT_THAT(differences(shared_settings(load()), shared_settings(load({"train_data.web.path=moved"}))),
              ElementsAre());
  EXPECT_NE(shared_settings(load()), shared_settings(load({"train_data.web.weight=1"})));
  EXPECT_NE(shared_settings(load()), shared_settings(load({"eval_data={web: a, other: [b, c]}"})));
}

TEST_F(NamedData, AMistakeIsRefusedWithItsPlace) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"train_data.web.weight=0", "train_data.1.weight is 0. Use a number above 0, or remove the source"},
      {"train_data.web.weight=-1", "train_data.1.weight is -1. Use a finite number above 0"},
      {"train_data.web.weight=nan", "train_data.1.weight is 'nan', which is not a number"},
      {"train_data.web.weight=70%", "train_data.1.weight is '70%', which is not a number"},
      {"train_data.web.weight=inf", "Use a finite number"},
      {"train_data.web.weight=1e308", "the weight of papers is 0.3, which is no share of their sum"},
      {"train_data.web.weight=null", "train_data.1.weight is missing"},
      {"train_data.web.name=null", "train_data.1.name is missing"},
      {"train_data.web.path=[]", "train_data.1.path has no path"},
      {"train_data.web.wieght=1", "unknown key 'phases.1.train_data.1.wieght'. Did you mean 'weight'?"},
      {"train_data.web.name=papers", "train_data.2.name is 'papers', as an earlier source's is"},
      {"train_data.web.name=a/b", "train_data.1.name: 'a/b' cannot be a name"},
      {"train_data.wbe.weight=1",
       "has no item 'wbe'. Items count from 1, and there are 2. Their names are web, papers"},
      {"train_data.3=shards/c", "train_data.3 has no name and weight"},
      {"train_data={web: a}", "a mixture is a list"},
      {"epochs=2", "each source of a mixture has its own epochs. Give steps or tokens"},
      {"eval_data.mlm=a", "would give the metric eval_mlm_loss"},
      {"eval_data.web_nsp=a", "would give the metric eval_web_nsp_loss"},
      {"eval_data={'a b': c}", "phases.1.eval_data: 'a b' cannot be a name"},
      {"eval_data.web=[]", "eval_data.web has no path"},
      {"eval_data.web={weight: 1}", "eval_data.web must be one value, such as a path, or a list of them"},
      {"eval_data=[{name: web, path: a}]", "Write it as {web: shards/web"},
      {"eval_data={name: web, path: a}", "Write it as {web: shards/web"}};
  for (const auto& mistake : mistakes)
    EXPECT_THAT(refusal_of([&] { load({mistake.first}); }), HasSubstr(mistake.second));
}

}  // namespace
}  // namespace bert::testing
