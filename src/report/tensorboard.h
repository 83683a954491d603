// Writes TensorBoard's event files, without TensorFlow or the protobuf library.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

Path events_folder(const Path& output_dir, int phase);

// One TensorBoard event file. The few protobuf messages that it needs are encoded here.
class EventWriter {
 public:
  // Starts a new file in `folder`, which tells readers to forget older events from `first_step` on.
  EventWriter(const Path& folder, int64_t first_step);

  void add_scalars(int64_t step, const std::vector<std::pair<std::string, double>>& values);
  void add_hyperparameters(const std::map<std::string, std::string>& values);

 private:
  void add_event(int64_t step, const std::string& payload);

  OutputFile file_;
};

}  // namespace bert
