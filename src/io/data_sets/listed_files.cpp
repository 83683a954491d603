#include "io/data_sets/listed_files.h"

#include "core/errors.h"
#include "core/folders.h"
#include "core/json.h"
#include "io/file_kinds.h"
#include "io/tables/mds_index.h"

namespace bert {
namespace {

bool starts_with_key(const Path& file, std::string_view key) {
  return InputFile(file).first_bytes(4 << 10).find(fmt::format("\"{}\"", key)) != std::string::npos;
}

std::vector<Path> read_saved_state(const Path& state) {
  std::vector<Path> files;
  try {
    const nlohmann::json json = read_json_object(state);
    for (const nlohmann::json& file : json.at("_data_files")) {
      files.push_back(state.parent_path() / file.at("filename").get<std::string>());
    }
  } catch (const nlohmann::json::exception& error) {
    reject("{} is damaged ({}). Copy it again", state.string(), error.what());
  }
  return files;
}

}  // namespace

ListedFiles::ListedFiles(const std::vector<Path>& files) {
  // Any other data may have a file of one of these names. A list that has been damaged is known by its neighbours.
  std::set<Path> with_mds;
  std::set<Path> with_arrow;
  for (const Path& file : files) {
    if (is_named_as_mds(file)) with_mds.insert(file.parent_path());
    if (is_named_as_arrow(file)) with_arrow.insert(file.parent_path());
  }
  for (const Path& file : files) {
    if (file.filename() == "state.json" &&
        (with_arrow.contains(file.parent_path()) || starts_with_key(file, "_data_files"))) {
      for (const Path& listed : read_saved_state(file)) add(listed, file);
    } else if (file.filename() == kMdsIndexName &&
               (with_mds.contains(file.parent_path()) || starts_with_key(file, "column_encodings"))) {
      for (const MdsShard& shard : read_mds_index(file)) {
        // mosaicml-streaming unpacks a shard beside the packed one when it first reads it.
        add(shard.packed.empty() || is_present(shard.raw) ? shard.raw : shard.packed, file);
      }
    } else {
      continue;
    }
    folders_.insert(file.parent_path().lexically_normal());
  }
}

void ListedFiles::add(const Path& file, const Path& list) {
  if (!is_present(file)) {
    reject("{} is missing, and {} lists it. Copy it again, or name the files that are to be read", file.string(),
           list.string());
  }
  listed_.insert(file.lexically_normal());
  folders_.insert(file.parent_path().lexically_normal());
}

}  // namespace bert
