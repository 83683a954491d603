// Reads and writes the stages of a tokenizer.json that are lists of steps: normalizer, pre_tokenizer and
// post_processor.
#pragma once

#include "core/json.h"
#include "tokenizer/vocabulary.h"

namespace bert {

// Sets the vocabulary's pipeline and template. A step that we cannot run is noted in its unknown_step.
// The vocabulary must already have its kind and its tokens.
void read_stages(const nlohmann::json& file, Vocabulary& vocabulary);

void write_stages(const Vocabulary& vocabulary, nlohmann::json& file);
// The post_processor alone.
nlohmann::json template_json(const Vocabulary& vocabulary);

// A step as the file stores it: its fields, and its name under "type".
nlohmann::json step_json(const char* type, nlohmann::json fields = nlohmann::json::object());
nlohmann::json metaspace_json();

}  // namespace bert
