#include "report/tensorboard.h"

#include <fmt/format.h>

#include <bit>

#include "core/stopwatch.h"

namespace bert {
namespace {

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// Protobuf's wire format. Each function gives one field.
std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
std::string integer_field(int number, uint64_t value) { return varint(number << 3) + varint(value); }
std::string double_field(int number, double value) { return varint(number << 3 | 1) + bytes_of(value); }
std::string float_field(int number, float value) { return varint(number << 3 | 5) + bytes_of(value); }
std::string bytes_field(int number, const std::string& value) {
  return varint(number << 3 | 2) + varint(value.size()) + value;
}

// Field numbers from TensorBoard's event.proto, summary.proto and hparams/plugin_data.proto.
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum SummaryField { kValue = 1 };
enum ValueField { kTag = 1, kSimpleValue = 2, kMetadata = 9 };
enum MetadataField { kPluginData = 1 };
enum PluginDataField { kPluginName = 1, kContent = 2 };
enum HParamsField { kHParams = 1, kSessionStartInfo = 3, kEntryKey = 1, kEntryValue = 2, kStringValue = 3 };
enum SessionLogField { kStatus = 1, kStatusStart = 1 };

// TFRecord's masked CRC-32C.
std::string masked_crc(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78U);
  }
  return bytes_of(std::rotr(~crc, 15) + 0xA282EAD8U);
}

Path new_file_in(const Path& folder) {
  std::filesystem::create_directories(folder);
  // Readers take files in the order of their names, so the fraction keeps two starts in one second apart.
  return folder / fmt::format("events.out.tfevents.{:.6f}.bert_pretrain", unix_time());
}

}  // namespace

Path events_folder(const Path& output_dir, int phase) {
  return output_dir / "tensorboard" / fmt::format("phase-{}", phase);
}

EventWriter::EventWriter(const Path& folder, int64_t first_step) : file_(new_file_in(folder)) {
  add_event(0, bytes_field(kFileVersion, "brain.Event:2"));
  add_event(first_step, bytes_field(kSessionLog, integer_field(kStatus, kStatusStart)));
}

void EventWriter::add_scalars(int64_t step, const std::vector<std::pair<std::string, double>>& values) {
  std::string summary;
  for (const auto& [tag, value] : values) {
    summary += bytes_field(kValue, bytes_field(kTag, tag) + float_field(kSimpleValue, static_cast<float>(value)));
  }
  add_event(step, bytes_field(kSummary, summary));
}

void EventWriter::add_hyperparameters(const std::map<std::string, std::string>& values) {
  std::string entries;
  for (const auto& [key, value] : values) {
    entries +=
        bytes_field(kHParams, bytes_field(kEntryKey, key) + bytes_field(kEntryValue, bytes_field(kStringValue, value)));
  }
  const std::string plugin =
      bytes_field(kPluginName, "hparams") + bytes_field(kContent, bytes_field(kSessionStartInfo, entries));
  const std::string value =
      bytes_field(kTag, "_hparams_/session_start_info") + bytes_field(kMetadata, bytes_field(kPluginData, plugin));
  add_event(0, bytes_field(kSummary, bytes_field(kValue, value)));
}

void EventWriter::add_event(int64_t step, const std::string& payload) {
  const std::string event = double_field(kWallTime, unix_time()) + integer_field(kStep, step) + payload;
  const std::string length = bytes_of(uint64_t{event.size()});
  file_.write(length + masked_crc(length) + event + masked_crc(event));
}

}  // namespace bert
