// The heads that there are. Each is a file in this folder.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/files.h"
#include "model/head.h"

namespace bert {

// The ends of Hugging Face's class names, by which a stored model's head is told.
inline constexpr const char* kPretrainingSuffix = "ForPreTraining";
inline constexpr const char* kMaskedTokenSuffix = "ForMaskedLM";
inline constexpr const char* kSpanSuffix = "ForQuestionAnswering";
inline constexpr const char* kClassificationSuffix = "ForSequenceClassification";
inline constexpr const char* kTaggingSuffix = "ForTokenClassification";

// Masked tokens, and the family's sentence task if it has one.
std::shared_ptr<const Head> pretraining_head();
// The first and the last token of an answer.
std::shared_ptr<const Head> span_head();
// A class for each sequence. As in Hugging Face, a single label means regression.
std::shared_ptr<const Head> classification_head(std::vector<std::string> labels);
inline bool is_regression(const std::vector<std::string>& labels) { return labels.size() == 1; }
// Any number of labels for each sequence. A sample's label is a place in `label_sets`, which list the labels' numbers.
using LabelSets = std::vector<std::vector<int32_t>>;
inline constexpr const char* kMultiLabelProblem = "multi_label_classification";
std::shared_ptr<const Head> multi_label_head(std::vector<std::string> labels, LabelSets label_sets = {});
// A tag for each word.
std::shared_ptr<const Head> tagging_head(std::vector<std::string> tags);

// The head of the model that a config.json describes. One that is unknown here counts as pretraining.
std::shared_ptr<const Head> stored_head(const Path& config_json);
// The labels of the model in `folder`. Empty if there is none, or if its class has another suffix.
std::vector<std::string> stored_labels(const std::optional<Path>& folder, const char* class_suffix);

}  // namespace bert
