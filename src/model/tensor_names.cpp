#include "model/tensor_names.h"

namespace bert {

TensorNames::TensorNames(const ModelConfig& config)
    : base(config.is_albert() ? "albert." : "bert."),
      word_table(base + "embeddings.word_embeddings.weight"),
      position_table(base + "embeddings.position_embeddings.weight"),
      type_table(base + "embeddings.token_type_embeddings.weight"),
      embedding_norm(base + "embeddings.LayerNorm") {
  if (config.is_albert()) {
    embedding_projection = "albert.encoder.embedding_hidden_mapping_in";
    pooler = "albert.pooler";
    classifier = "sop_classifier.classifier";
    token_transform = "predictions.dense";
    token_norm = "predictions.LayerNorm";
    token_bias = "predictions.bias";
    tied_decoder = "predictions.decoder";
  } else {
    pooler = "bert.pooler.dense";
    classifier = "cls.seq_relationship";
    token_transform = "cls.predictions.transform.dense";
    token_norm = "cls.predictions.transform.LayerNorm";
    token_bias = "cls.predictions.bias";
    tied_decoder = "cls.predictions.decoder";
  }
  if (config.head.kind == HeadConfig::Kind::spans) classifier = "qa_outputs";
  if (config.head.kind == HeadConfig::Kind::classes) classifier = "classifier";
}

LayerNames::LayerNames(const ModelConfig& config, int64_t layer) {
  const std::string prefix = config.is_albert() ? "albert.encoder.albert_layer_groups.0.albert_layers.0."
                                                : "bert.encoder.layer." + std::to_string(layer) + ".";
  const auto name = [&](const char* in_bert, const char* in_albert) {
    return prefix + (config.is_albert() ? in_albert : in_bert);
  };
  query = name("attention.self.query", "attention.query");
  key = name("attention.self.key", "attention.key");
  value = name("attention.self.value", "attention.value");
  attention_output = name("attention.output.dense", "attention.dense");
  attention_norm = name("attention.output.LayerNorm", "attention.LayerNorm");
  intermediate = name("intermediate.dense", "ffn");
  output = name("output.dense", "ffn_output");
  output_norm = name("output.LayerNorm", "full_layer_layer_norm");
}

}  // namespace bert
