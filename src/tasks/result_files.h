// Writes a fine-tuning run's model/, predictions.json and results.json, and never over a file of the user's.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "config/config.h"
#include "core/json.h"
#include "model/parameter_store.h"

namespace bert {

// A file is ours only while its checksum is in output_dir's written.json. Only rank 0 uses this.
class ResultFiles {
 public:
  // `config` must outlive it.
  explicit ResultFiles(const Config& config) : config_(config) {}

  // Refuses if anything else has one of the names, or if the results would replace the run's own input.
  void require_room() const;
  // Records the files of an earlier release, while status.json and the checkpoints still vouch for them.
  void claim() const;
  // Replaces all the earlier results. With null predictions only the model is written, and the earlier predictions and
  // scores are removed, since they are another model's.
  void write(const ParameterStore& parameters, const Json& predictions, const Json& results) const;

 private:
  // Checksums, by path below output_dir. While a file is being replaced it has two.
  using Record = std::map<std::string, std::set<std::string>>;

  Path model_folder() const { return config_.output_dir / "model"; }
  bool scores_its_own_model() const;
  std::vector<std::string> present_names() const;
  Record read_record() const;
  Record adopt_unrecorded() const;
  void write_record(const Record& record) const;
  bool is_ours(const std::string& name, const Record& record) const;
  [[noreturn]] void refuse(const std::string& name) const;
  void require_same_weights() const;
  void replace_all(const std::optional<Path>& new_model, const std::map<std::string, std::string>& texts) const;

  const Config& config_;
};

}  // namespace bert
