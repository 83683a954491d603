#include "machine/profile.h"

#include <fcntl.h>
#include <regex.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "machine/report.h"
#include "machine/settings.h"

namespace gpusim {
namespace {

int open_profile() {
  const char* path = std::getenv("GPUSIM_PROFILE");
  if (path == nullptr || *path == '\0') return -1;
  const int opened = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (opened < 0) fail("cannot open the profile {}: {}", path, std::strerror(errno));
  return opened;
}

int profile_file() {
  static const int file = open_profile();
  return file;
}

const regex_t* compile_choice() {
  const char* pattern = std::getenv("GPUSIM_ONLY");
  if (pattern == nullptr || *pattern == '\0') return nullptr;
  auto* compiled = new regex_t;
  if (regcomp(compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0) fail("'{}' is not a regular expression", pattern);
  return compiled;
}

}  // namespace

bool profiling() { return profile_file() >= 0; }

bool chosen_to_run(const std::string& name) {
  static const regex_t* const choice = compile_choice();
  return choice == nullptr || regexec(choice, name.c_str(), 0, nullptr, 0) == 0;
}

JsonObject& JsonObject::text(std::string_view key, std::string_view value) {
  std::string quoted = "\"";
  for (const char c : value) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return raw(key, quoted + '"');
}

JsonObject& JsonObject::raw(std::string_view key, std::string_view json) {
  fields_ += fmt::format("{}\"{}\": {}", fields_.empty() ? "" : ", ", key, json);
  return *this;
}

JsonObject start_record(std::string_view event) {
  static uint64_t calls = 0;
  return JsonObject().text("event", event).number("rank", launcher_rank().value_or(0)).number("call", ++calls);
}

void write_record(const JsonObject& record) {
  if (!profiling()) return;
  // One appending write, so that the ranks' lines do not mix.
  const std::string line = record.json() + '\n';
  if (write(profile_file(), line.data(), line.size()) != std::ssize(line)) {
    fail("cannot write the profile: {}", std::strerror(errno));
  }
}

}  // namespace gpusim
