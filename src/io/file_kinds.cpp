#include "io/file_kinds.h"

#include "core/text.h"

namespace bert {

std::string content_extension(const Path& file) {
  const std::string last = to_lower(file.extension().string());
  return is_any_of(last, {".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2", ".br", ".snappy"})
             ? to_lower(file.stem().extension().string())
             : last;
}

bool is_named_as_json(const Path& file) { return is_any_of(content_extension(file), {".json", ".jsonl", ".ndjson"}); }

bool is_named_as_table(const Path& file) { return is_any_of(content_extension(file), {".csv", ".tsv"}); }

// LDDL puts the number of a bin of lengths after the extension.
bool is_named_as_parquet(const Path& file) {
  const std::string extension = content_extension(file);
  return extension.substr(0, extension.find('_')) == ".parquet";
}

bool is_named_as_arrow(const Path& file) {
  return is_any_of(content_extension(file), {".arrow", ".arrows", ".feather"});
}

bool is_named_as_mds(const Path& file) { return content_extension(file) == ".mds"; }

bool is_named_as_binary_table(const Path& file) {
  return is_named_as_parquet(file) || is_named_as_arrow(file) || is_named_as_mds(file);
}

bool is_named_as_collection(const Path& file) {
  return is_any_of(content_extension(file), {"", ".txt", ".text", ".htm", ".html", ".xml", ".rtf"}) ||
         is_named_as_json(file) || is_named_as_table(file);
}

bool is_named_as_description(const Path& file) {
  const std::string written = file.filename().string();
  const std::string name = to_lower(written);
  const std::string stem = name.substr(0, name.find('.'));
  // LICENSE-MIT and README_zh.md describe a data set, but License_plate.txt is an article.
  const std::string first_word = written.substr(0, written.find_first_of("._-"));
  return is_any_of(first_word, {"README", "LICENSE", "LICENCE", "COPYING"}) ||
         is_any_of(stem, {"readme", "license", "licence", "md5sums", "sha1sums", "sha256sums", "checksums", "metadata",
                          "dataset_info", "dataset_infos", "dataset_dict", "dataset-metadata"}) ||
         is_any_of(written.substr(0, written.find('.')), {"AUTHORS", "CHANGELOG", "CITATION", "NOTICE"}) ||
         is_any_of(name, {"state.json", "datapackage.json", "croissant.json", "dvc.yaml", "dvc.lock"}) ||
         is_any_of(content_extension(file), {".md5", ".sha1", ".sha256"});
}

bool is_named_as_code(const Path& file) {
  const std::string extension = content_extension(file);
  return is_any_of(extension, {".py", ".ipynb", ".sh", ".pbs", ".sbatch", ".yaml", ".yml", ".toml", ".ini", ".log"}) ||
         (extension == ".out" && (file.stem() == "nohup" || file.stem().string().starts_with("slurm-")));
}

}  // namespace bert
