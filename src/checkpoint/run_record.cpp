#include "checkpoint/run_record.h"

#include "core/encoding.h"
#include "core/log.h"
#include "core/optional_reads.h"

namespace bert {
namespace {

constexpr int64_t kMaxRecordBytes = int64_t{1} << 30;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
std::string text_in(const Json& value) { return value.is_null() ? "" : value.get<std::string>(); }

Json identity_as_json(const CheckpointIdentity& identity) {
  return {{"phase", identity.phase}, {"step", identity.step}, {"weights", identity.weights}};
}

CheckpointIdentity identity_in(const Json& json) { return {json.at("phase"), json.at("step"), json.at("weights")}; }

Json launch_as_json(const LaunchRecord& launch) {
  return {{"time", launch.time},         {"version", launch.version},     {"commit", text_or_null(launch.commit)},
          {"command", launch.command},   {"directory", launch.directory}, {"ranks", launch.ranks},
          {"hosts", launch.hosts},       {"device", launch.device},       {"precision", launch.precision},
          {"phase", launch.start.phase}, {"step", launch.start.step},     {"seconds", launch.seconds},
          {"config", launch.config}};
}

LaunchRecord launch_in(const Json& json) {
  return {.time = json.at("time"),
          .version = json.at("version"),
          .commit = text_in(json.at("commit")),
          .command = json.at("command").get<std::vector<std::string>>(),
          .directory = json.at("directory"),
          .ranks = json.at("ranks"),
          .hosts = json.at("hosts").get<std::vector<std::string>>(),
          .device = json.at("device"),
          .precision = json.at("precision"),
          .start = {json.at("phase"), json.at("step")},
          .seconds = json.at("seconds"),
          .config = json.at("config").is_object() ? json.at("config") : Json::object()};
}

RunRecord record_in(const Json& json) {
  RunRecord record{.id = json.at("id")};
  for (const Json& launch : json.at("launches")) record.launches.push_back(launch_in(launch));
  for (const Json& base : json.at("built_on")) {
    const CheckpointIdentity identity = identity_in(base);
    record.built_on[identity.phase + 1] = identity;
  }
  for (const Json& count : json.at("earlier_tokens")) record.earlier_tokens[count.at("phase")] = count.at("tokens");
  if (json.contains("branched_from")) {
    const Json& origin = json["branched_from"];
    record.branched_from = {origin.at("argument"), origin.at("checkpoint"), text_in(origin.at("id")),
                            identity_in(origin), origin.at("changes").get<std::vector<std::string>>()};
  }
  return record;
}

}  // namespace

std::optional<RunRecord> RunRecord::read(const Path& folder) {
  const Path path = folder / kFileName;
  if (!is_file(path)) return std::nullopt;
  try {
    return record_in(try_parse_json(unless_bad_input([&] { return read_text(path, kMaxRecordBytes); })));
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

RunRecord RunRecord::read_or_warn(const Path& folder, std::string_view consequence) {
  const std::optional<RunRecord> record = read(folder);
  if (!record && is_file(folder / kFileName)) {
    log::warn("{} is not as the run wrote it, so {}. Restore it from a copy", (folder / kFileName).string(),
              consequence);
  }
  return record.value_or(RunRecord());
}

std::optional<int64_t> RunRecord::tokens_before(int phase) const {
  if (earlier_tokens.contains(phase)) return earlier_tokens.at(phase);
  return phase == 1 ? std::optional<int64_t>(0) : std::nullopt;
}

std::optional<int64_t> RunRecord::tokens_seen(const TrainerState& state) const {
  const std::optional<int64_t> before = tokens_before(state.phase);
  return before && state.tokens ? std::optional(*before + *state.tokens) : std::nullopt;
}

std::string RunRecord::to_json() const {
  Json json = {{"launches", Json::array()}, {"id", id}, {"built_on", Json::array()}, {"earlier_tokens", Json::array()}};
  for (const LaunchRecord& launch : launches) json["launches"].push_back(launch_as_json(launch));
  for (const auto& [phase, base] : built_on) json["built_on"].push_back(identity_as_json(base));
  for (const auto& [phase, tokens] : earlier_tokens)
    json["earlier_tokens"].push_back({{"phase", phase}, {"tokens", tokens}});
  if (branched_from) {
    Json origin = {{"argument", branched_from->argument},
                   {"checkpoint", branched_from->checkpoint},
                   {"id", text_or_null(branched_from->parent_id)}};
    origin.update(identity_as_json(branched_from->identity));
    origin["changes"] = branched_from->changes;
    json["branched_from"] = origin;
  }
  return json_document(json);
}

}  // namespace bert
