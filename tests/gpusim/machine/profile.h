// The file that `run --profile` asks for: one JSON object a line.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpusim {

bool profiling();

// Whether `run --only` lets the kernel or product of this name run.
bool chosen_to_run(const std::string& name);

class JsonObject {
 public:
  JsonObject& number(std::string_view key, uint64_t value) { return raw(key, std::to_string(value)); }
  JsonObject& text(std::string_view key, std::string_view value);
  JsonObject& object(std::string_view key, const JsonObject& value) { return raw(key, value.json()); }
  JsonObject& raw(std::string_view key, std::string_view json);

  std::string json() const { return "{" + fields_ + "}"; }

 private:
  std::string fields_;
};

// Numbered now, in the order of the host's calls. Queued work writes its record later, when it has run.
JsonObject start_record(std::string_view event);
// Does nothing without a profile.
void write_record(const JsonObject& record);

}  // namespace gpusim
