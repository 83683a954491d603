#include "job/own_folder.h"

#include <algorithm>
#include <array>

#include "config/run_folder.h"
#include "core/folders.h"

namespace bert {
namespace {

// A file of ours, and the first key that we write in it.
struct Signature {
  const char* name;
  std::string_view first_key;
};

constexpr std::array<Signature, 5> kSignatures = {{{"status.json", "state"},
                                                   {"metrics.jsonl", "phase"},
                                                   {"retention.json", "keep"},
                                                   {"run.json", "launches"},
                                                   {"tuning.json", "format_version"}}};

// A kill or a crash may have cut our own file short, or left it as zeros.
bool may_be_ours(const Path& path, std::string_view first_key) {
  if (!is_file(path)) return false;
  std::string start = InputFile(path).first_bytes(64);
  std::erase_if(start, [](unsigned char byte) { return byte <= ' '; });
  const std::string ours = fmt::format(R"({{"{}":)", first_key);
  return start.starts_with(ours) || ours.starts_with(start);
}

}  // namespace

bool is_anothers_file(const Path& path) {
  return is_present(path) && std::ranges::none_of(kSignatures, [&](const Signature& signature) {
           return path.filename() == signature.name && may_be_ours(path, signature.first_key);
         });
}

void require_own_folder(const Config& config, const std::vector<PhasePlan>& plans) {
  if (!has_checkpoints(config)) {
    for (const Signature& signature : kSignatures) {
      const Path path = config.output_dir / signature.name;
      if (!is_anothers_file(path)) continue;
      reject("{} was not written by this program, and the run would replace it. Move it, or choose another output_dir",
             path.string());
    }
  }
  for (const PhasePlan& plan : plans) plan.task->require_room_for_results();
}

}  // namespace bert
