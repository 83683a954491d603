#include "io/tables/mds_index.h"

#include "core/errors.h"
#include "core/json.h"

namespace bert {

std::vector<MdsShard> read_mds_index(const Path& index) {
  const nlohmann::json json = read_json_object(index);
  std::vector<MdsShard> shards;
  try {
    if (json.at("version") != 2) reject("{} is not version 2 of MDS, which is the one that is read", index.string());
    const auto path_of = [&](const nlohmann::json& file) {
      return (index.parent_path() / file.at("basename").get<std::string>()).lexically_normal();
    };
    for (const nlohmann::json& shard : json.at("shards")) {
      if (shard.at("format") != "mds") {
        reject("{} lists shards of the format {}. Write them with MDSWriter", index.string(), shard["format"].dump());
      }
      const nlohmann::json& raw = shard.at("raw_data");
      const nlohmann::json packed = shard.value("zip_data", nlohmann::json());
      shards.push_back({path_of(raw), packed.is_null() ? Path() : path_of(packed), shard.at("samples"), raw.at("bytes"),
                        raw.value("hashes", nlohmann::json::object())});
    }
  } catch (const nlohmann::json::exception& error) {
    reject("{} is a damaged MDS index ({}). Copy it again", index.string(), error.what());
  }
  return shards;
}

std::optional<MdsShard> find_in_mds_index(const Path& shard) {
  // An index may list thousands of shards, which a thread reads in turn.
  thread_local std::string known_index;
  thread_local std::map<Path, MdsShard> by_path;
  const Path index = shard.parent_path() / kMdsIndexName;
  const std::optional<struct stat> status = status_of_path(index);
  if (!status) return std::nullopt;
  const std::string version =
      fmt::format("{} {} {}.{}", index.string(), status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
  if (version != known_index) {
    const std::vector<MdsShard> listed = read_mds_index(index);
    by_path.clear();
    for (const MdsShard& entry : listed) by_path[entry.raw] = by_path[entry.packed] = entry;
    known_index = version;
  }
  const auto found = by_path.find(shard.lexically_normal());
  return found == by_path.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace bert
