// Where a job finds the choices that were made before, and keeps its own. Rank 0 reads and writes for all.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "cluster/world.h"
#include "device/tuning/record.h"

namespace bert {

class ChoiceStore {
 public:
  enum class Origin { this_job, given_file, checkpoint, cache };
  struct Source {
    Origin origin;
    Path path;
    TuningRecord record;
  };
  struct Known {
    const Choice& choice;
    const Source& source;
  };

  // All ranks call this. A given file that does not suit this job is refused; any other source is passed over.
  ChoiceStore(const World& world, Backend& backend, const std::optional<Path>& given_file,
              const std::optional<Path>& checkpoint);

  // The given file, or else the checkpoint if it was tuned on these cards and libraries, or else the cache.
  std::optional<Origin> first_origin() const;
  // What this job has measured, or else from the first source that has it.
  std::optional<Known> find(const std::string& op, const std::string& shape) const;
  int64_t measured_count() const { return std::ssize(measured_.record.choices); }

  void reuse(const Choice& choice) { used_.put(choice); }
  void add(const Choice& choice);
  // What the job uses, with the rest of the given file's or the checkpoint's choices, which may be another phase's.
  const TuningRecord& record() const { return used_; }
  // All ranks call this. A failure is only a warning.
  void update_cache() const;

 private:
  void read_source(Origin origin, const Path& path);

  const World& world_;
  TuningRecord used_;
  std::optional<Path> cache_;
  Source measured_;              // under the path of the cache, to which it is added
  std::vector<Source> sources_;  // by precedence
};

}  // namespace bert
