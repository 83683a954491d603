#include "machine/settings.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string>

#include "machine/report.h"

namespace gpusim {
namespace {

constexpr Card kCards[] = {
    {61, "Simulated GeForce GTX 1080 Ti", 11, 28, 2048, 48, 96},
    {70, "Simulated Tesla V100", 16, 80, 2048, 96, 96},
    {75, "Simulated Tesla T4", 16, 40, 1024, 64, 64},
    {80, "Simulated A100", 40, 108, 2048, 163, 164},
    {90, "Simulated H100", 80, 132, 2048, 227, 228},
};

struct Injection {
  std::string failure;
  uint64_t first_call = 1;
  uint64_t last_call = UINT64_MAX;
};

std::string_view environment(const char* name, std::string_view otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::optional<uint64_t> to_number(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

uint64_t number(std::string_view text) {
  const std::optional<uint64_t> value = to_number(text);
  if (!value) fail("'{}' in a GPUSIM_ variable is not a number", text);
  return *value;
}

size_t byte_count(std::string_view text) {
  const size_t unit = std::string_view("KMG").find(text.back());
  if (unit == std::string_view::npos) return number(text);
  return number(text.substr(0, text.size() - 1)) << (10 * (unit + 1));
}

std::string uuid_text(int physical_index) {
  std::string text = "GPU-";
  int position = 0;
  for (const uint8_t byte : gpu_uuid(physical_index)) {
    if (position == 4 || position == 6 || position == 8 || position == 10) text += '-';
    text += fmt::format("{:02x}", byte);
    ++position;
  }
  return text;
}

// An entry is an index, or enough of a UUID to tell one GPU. The list ends at the first entry that is neither.
std::vector<int> visible_gpus(int installed) {
  std::vector<int> visible;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  for (int gpu = 0; list == nullptr && gpu < installed; ++gpu) visible.push_back(gpu);
  for (const std::string_view entry : split(list != nullptr ? list : "", ',')) {
    std::vector<int> matches;
    for (int gpu = 0; gpu < installed; ++gpu) {
      const bool by_uuid = entry.starts_with("GPU-") && uuid_text(gpu).starts_with(entry);
      if (by_uuid || to_number(entry) == static_cast<uint64_t>(gpu)) matches.push_back(gpu);
    }
    if (matches.size() != 1) break;
    if (std::count(visible.begin(), visible.end(), matches[0]) != 0) return {};  // a repeat voids the list
    visible.push_back(matches[0]);
  }
  return visible;
}

Settings read_settings() {
  const std::string_view name = environment("GPUSIM_CARD", "sm_80");
  const Card* card = std::find_if(std::begin(kCards), std::end(kCards),
                                  [&](const Card& c) { return name == fmt::format("sm_{}", c.generation); });
  if (card == std::end(kCards)) fail("unknown card {}", name);
  const std::string_view memory = environment("GPUSIM_MEMORY");
  const std::string_view driver = environment("GPUSIM_DRIVER");
  return {.card = *card,
          .memory_bytes = memory.empty() ? card->memory_gib << 30 : byte_count(memory),
          .driver_version = driver.empty() ? CUDART_VERSION : static_cast<int>(number(driver)),
          .communication_first = environment("GPUSIM_ORDER") == "communication-first",
          .visible_gpus = visible_gpus(static_cast<int>(number(environment("GPUSIM_GPUS", "1"))))};
}

std::vector<Injection> read_injections() {
  std::vector<Injection> injections;
  for (const std::string_view text : split(environment("GPUSIM_INJECT"), ' ')) {
    Injection injection{std::string(text.substr(0, text.find(':')))};
    bool for_this_rank = true;
    for (const std::string_view field : split(text, ':')) {
      const std::string_view value = field.substr(field.find('=') + 1);
      if (field.starts_with("at=")) injection.first_call = injection.last_call = number(value);
      if (field.starts_with("from=")) injection.first_call = number(value);
      if (field.starts_with("rank=")) for_this_rank = static_cast<int>(number(value)) == launcher_rank().value_or(0);
    }
    if (for_this_rank) injections.push_back(injection);
  }
  return injections;
}

}  // namespace

// State in this library is built on first use and never destroyed: programs call CUDA from static constructors and
// destructors, and processes that never call it should pay nothing.
const Settings& settings() {
  static const auto* const instance = new Settings(read_settings());
  return *instance;
}

std::array<uint8_t, 16> gpu_uuid(int physical_index) {
  std::array<uint8_t, 16> uuid{};
  for (size_t i = 0; i < uuid.size(); ++i) uuid[i] = static_cast<uint8_t>(0xa0 + physical_index + 37 * i);
  return uuid;
}

std::optional<int> launcher_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const auto rank = to_number(environment(name))) return static_cast<int>(*rank);
  }
  return std::nullopt;
}

bool injected(std::string_view failure, uint64_t call) {
  static const auto* const injections = new std::vector(read_injections());
  return std::any_of(injections->begin(), injections->end(), [&](const Injection& injection) {
    return injection.failure == failure && injection.first_call <= call && call <= injection.last_call;
  });
}

}  // namespace gpusim
