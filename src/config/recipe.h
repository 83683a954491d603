// The recipe is the settings that decide what is learned. Each checkpoint stores it, and a resume is refused if it has
// changed, unless the user accepts that.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/config.h"
#include "model/model_definition.h"

namespace bert {

// Text by dotted key. Checkpoints hold it, so the names and the way that values are written must not change.
using Recipe = std::map<std::string, std::string>;

// What is known of a phase only once its data is open.
struct PhaseData {
  std::string fingerprint;
  bool has_sentence_task = false;
  std::map<std::string, std::string> source_fingerprints;  // by name, in a mixture
};

Recipe phase_recipe(const Config& config, const ModelDefinition& model, const PhaseConfig& phase,
                    const PhaseData& data);

// Of the mixture's source with this name, or with no name of the whole train_data. Empty if the recipe has none.
std::string fingerprint_of_source(const Recipe& recipe, const std::string& name);

// How much of two recipes is compared.
enum class RecipePart {
  model,         // what must hold from one phase to the next: the model and its vocabulary
  without_data,  // all but the PhaseData
  all,
};

// "key: old -> new" for each difference. A key that `saved` lacks may be newer than that checkpoint, and is taken to
// have had its default.
std::vector<std::string> changes_since(const Recipe& saved, const Recipe& current, const Family& family,
                                       RecipePart part);

// Whether `saved` has the phase's number of steps, epochs or tokens.
bool has_same_length(const Recipe& saved, const PhaseConfig& phase);
// The recipe as it would be if it had.
Recipe with_length_of(const PhaseConfig& phase, Recipe recipe);

// All that the ranks of one job must agree on.
Recipe shared_settings(const Config& config);
// "key: old -> new" for each key that has two values, or is on one side only.
std::vector<std::string> differences(const Recipe& before, const Recipe& after);

}  // namespace bert
