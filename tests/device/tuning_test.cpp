// The parts of tuning and of the self-check that need no GPU.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <array>

#include "backend/cpu_backend.h"
#include "device/checks/layer_trial.h"
#include "device/tuning/product_contest.h"
#include "device/tuning/record.h"
#include "kernels/cuda/cublaslt_faults.h"
#include "model/heads/heads.h"
#include "model/model.h"

namespace bert {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(RepeatedBatch, HasTheMicroBatchSizeAndOneSequenceOfFullLength) {
  EXPECT_TRUE(rc::check([] {
    const int64_t length = *rc::gen::inRange(1, 600);
    const int64_t sequences = *rc::gen::inRange(1, 200);
    const int64_t tokens = *rc::gen::inRange<int64_t>(sequences, sequences * length + 1);
    const RepeatedBatch batch = RepeatedBatch::like({sequences, tokens}, length);
    int64_t held = 0;
    for (const int32_t original : batch.originals) held += batch.lengths.at(original);
    RC_ASSERT(std::ssize(batch.originals) == sequences);
    RC_ASSERT(held == std::max(tokens, length + sequences - 1));
    RC_ASSERT(std::ssize(batch.lengths) <= RepeatedBatch::kMostOriginals);
    RC_ASSERT(std::ranges::max(batch.lengths) == length && std::ranges::min(batch.lengths) >= 1);
  }));
}

TEST(RepeatedBatch, OfLongSequencesHasOnlyOneFullOriginal) {
  EXPECT_EQ(RepeatedBatch::like({4, 4 * 512}, 512).one_of_each().tokens(), 2 * 512);
  EXPECT_EQ(RepeatedBatch::like({4, 4 * 8192}, 8192).one_of_each().tokens(), 8192);
}

TEST(LayerTrial, HasEachKindOfLayerAndRoomOnlyForRealTokens) {
  Setting settings;
  settings.put_default("model_type", "modernbert");
  ModelConfig model;
  model.read(Section(settings, ""));
  const std::vector<AttentionSpec> kinds = trial_attention(model.spec());
  ASSERT_EQ(kinds.size(), 2);
  EXPECT_EQ(std::pair(kinds[0].reach, kinds[0].rotary_theta), std::pair(Attention::kWholeSequence, 160000.0));
  EXPECT_EQ(std::pair(kinds[1].reach, kinds[1].rotary_theta), std::pair(64, 10000.0));
  EXPECT_EQ(trial_attention(ModelConfig().spec()).size(), 1);

  CpuBackend backend(1, CpuBackend::default_traits(1, 0));
  const RepeatedBatch few = RepeatedBatch::like({2, 16384}, 8192);
  const RepeatedBatch many = RepeatedBatch::like({200, 16384}, 8192);
  EXPECT_LT(Planned<LayerTrial>::bytes(backend, model, many), 1.05 * Planned<LayerTrial>::bytes(backend, model, few));
}

std::vector<TunedProduct> products_of_bert_large(Activation activation, int64_t vocab_size = 30522,
                                                 const std::vector<std::string>& freeze = {}) {
  DeviceTraits traits = CpuBackend::default_traits(1, 0);
  traits.row_multiple = 256;
  traits.dtype = DType::bf16;
  CpuBackend backend(2, traits);
  Arena dry;
  const ParameterStore parameters(dry, backend,
                                  {{.vocab_size = vocab_size,
                                    .hidden_size = 1024,
                                    .num_hidden_layers = 24,
                                    .num_attention_heads = 16,
                                    .intermediate_size = 4096,
                                    .hidden_act = activation},
                                   pretraining_head(),
                                   freeze});
  Model model(dry, backend, parameters, {{.sequences = 128, .length = 128, .predictions = 20}});
  return list_products(model.list_ops({128, 15800, 2300}), model.list_ops({128, 16384, 2560}), traits.row_multiple);
}

TEST(TunedProducts, OfALargeVocabularyHaveTheRowsOfItsSlices) {
  std::vector<std::array<int64_t, 2>> rows;
  for (const TunedProduct& product : products_of_bert_large(Activation::gelu_erf, 250'002, {"*.word_embeddings.*"})) {
    if (product.shape.outputs != 250'016) continue;
    EXPECT_NE(product.shape.kind, ProductKind::weight_grad);
    rows.push_back({product.rows.usual, product.rows.most});
  }
  EXPECT_EQ(rows, (std::vector<std::array<int64_t, 2>>{{512, 512}, {512, 512}, {256, 512}, {256, 512}}));
}

TEST(TunedProducts, AreThoseOfALayerAndOfTheVocabulary) {
  const std::vector<TunedProduct> products = products_of_bert_large(Activation::gelu_tanh);
  ASSERT_EQ(products.size(), 4 * 3 + 3 + 2);
  const auto rows_of = [&](size_t i) {
    return std::array{products[i].rows.least, products[i].rows.usual, products[i].rows.most};
  };
  EXPECT_EQ(products[0].shape, (ProductShape{ProductKind::output, 1024, 3072, true}));
  EXPECT_THAT(rows_of(0), ::testing::ElementsAre(14848, 15872, 16384));
  EXPECT_EQ(products[14].shape, (ProductShape{ProductKind::weight_grad, 1024, 30528, false}));
  EXPECT_THAT(rows_of(14), ::testing::ElementsAre(1280, 2304, 2560));
  EXPECT_EQ(products[15].shape, (ProductShape{ProductKind::output_with_gelu, 1024, 4096, true}));
  EXPECT_EQ(products[16].shape, (ProductShape{ProductKind::input_grad_with_gelu, 4096, 1024, false}));
}

TEST(TunedProducts, HaveNoEpilogueForTheErfForm) { EXPECT_EQ(products_of_bert_large(Activation::gelu_erf).size(), 15); }

TEST(PublishedFaults, AreAvoidedOnlyWhereTheyStrike) {
  EXPECT_TRUE(cuda::splits_wrongly(66, 22, 21136));  // Chinese BERT's vocabulary: 22 times 960, and 16 more
  EXPECT_FALSE(cuda::splits_wrongly(6, 22, 21136));
  EXPECT_FALSE(cuda::splits_wrongly(66, 4, 16384));
  EXPECT_FALSE(cuda::splits_wrongly(66, 3, 16384));
  EXPECT_FALSE(cuda::can_overlap_products(100, 130100));
  EXPECT_TRUE(cuda::can_overlap_products(100, 130300));
  EXPECT_TRUE(cuda::can_overlap_products(90, 130100));
  EXPECT_TRUE(cuda::can_overlap_products(120, 130100));
}

TEST(TuningRecord, Format1IsReadAndWrittenAsItWas) {
  const Path path = Path(BERT_SOURCE_DIR) / "tests/released/format-1/tuning.json";
  const TuningRecord record = TuningRecord::read(path);
  EXPECT_EQ(record.to_json(), read_file(path, 1 << 20));
  const Choice* choice = record.find("weight gradient", "256 x 64 x 192");
  ASSERT_NE(choice, nullptr);
  EXPECT_EQ(choice->chosen, "algorithm 1");
  EXPECT_EQ(choice->candidates.at(2).microseconds, 9e5);
  EXPECT_FALSE(choice->candidates.at(3).is_admitted());
}

TuningRecord with_choices(const std::string& choices, const std::string& more = "") {
  return TuningRecord::from_json(
      R"({"card": "A", "libraries": "B", "precision": "BF16", )" + more + R"("choices": [)" + choices + "]}",
      "mine.json");
}

TEST(TuningRecord, AChoiceWrittenByHandNeedsNoCandidates) {
  const TuningRecord record = with_choices(R"({"op": "x", "shape": "y ", "chosen": " Algorithm 3"})");
  EXPECT_EQ(record.environment.precision, "bf16");
  EXPECT_EQ(record.find("x", "y")->chosen, "algorithm 3");
}

TEST(TuningRecord, AMistakeIsNamedWithItsPlace) {
  const auto refuses = [](const std::string& choices, const char* message, const std::string& more = "") {
    EXPECT_THAT([&] { with_choices(choices, more); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  const std::string good = R"({"op": "x", "shape": "y", "chosen": "plain"})";
  refuses(good + R"(, {"op": "x", "shape": "z", "chosen": 3})", "mine.json, choice 2: `chosen` must be text");
  refuses("7", "mine.json, choice 1: `op` must be text");
  refuses(good + ", " + good, "choice 2 has the op and shape of an earlier one");
  refuses(R"({"op": "x", "shape": "y", "chosen": "plain", "candidates": [{"name": "plain", "admitted": "yes"}]})",
          "choice 1, candidate 1: `admitted` must be true or false");
  refuses(good, "has format_version 2, and this program reads 1", R"("format_version": 2, )");
}

}  // namespace
}  // namespace bert
