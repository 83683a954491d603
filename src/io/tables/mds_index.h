// Reads the index.json of an MDS data set, which lists its shards.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

constexpr const char* kMdsIndexName = "index.json";

struct MdsShard {
  Path raw;
  Path packed;  // empty if it is not compressed. A compressed shard is stored as either file, or as both
  int64_t samples = 0;
  int64_t raw_bytes = 0;
  std::map<std::string, std::string> raw_hashes;  // in hex, by the algorithm's name
};

std::vector<MdsShard> read_mds_index(const Path& index);
// What the index beside a shard says of it. Nothing if there is no index, or the shard is not in it.
std::optional<MdsShard> find_in_mds_index(const Path& shard);

}  // namespace bert
