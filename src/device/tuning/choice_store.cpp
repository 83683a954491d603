#include "device/tuning/choice_store.h"

#include <unistd.h>

#include <cstdlib>
#include <set>

#include "backend/tunable.h"
#include "core/log.h"
#include "core/text.h"

namespace bert {
namespace {

// A job may run on several kinds of card.
std::string on_all_ranks(const World& world, const std::string& mine) {
  const std::vector<std::string> all = world.gather(mine);
  const std::set<std::string> distinct(all.begin(), all.end());
  return join({distinct.begin(), distinct.end()}, " + ");
}

std::optional<Path> cache_file(const TuningEnvironment& environment) {
  const auto variable = [](const char* name) { return Path(std::getenv(name) != nullptr ? std::getenv(name) : ""); };
  const Path folder =
      variable("XDG_CACHE_HOME").is_absolute() ? variable("XDG_CACHE_HOME") : variable("HOME") / ".cache";
  if (!folder.is_absolute()) return std::nullopt;
  const std::string name = checksum_of(fmt::format("{} {}", TuningRecord::kFormatVersion, environment.describe()));
  return folder / "bert_pretrain" / "tuning" / (name + ".json");
}

}  // namespace

ChoiceStore::ChoiceStore(const World& world, Backend& backend, const std::optional<Path>& given_file,
                         const std::optional<Path>& checkpoint)
    : world_(world),
      used_{{on_all_ranks(world, backend.tunable()->card()), on_all_ranks(world, backend.tunable()->libraries()),
             name_of(backend.traits().precision)}},
      cache_(cache_file(used_.environment)),
      measured_{Origin::this_job, cache_.value_or(TuningRecord::kFileName), used_} {
  if (given_file) read_source(Origin::given_file, *given_file);
  if (checkpoint) read_source(Origin::checkpoint, *checkpoint / TuningRecord::kFileName);
  if (!sources_.empty()) used_ = sources_.front().record;
  read_source(Origin::cache, cache_.value_or(""));
}

void ChoiceStore::read_source(Origin origin, const Path& path) {
  const std::string text = world_.from_root([&]() -> std::string {
    try {
      if (origin != Origin::given_file && !is_file(path)) return "";
      const TuningRecord record = TuningRecord::read(path);
      if (record.environment == used_.environment) return record.to_json();
      const std::string mismatch = fmt::format("{} was made for {}, and this job has {}", path.string(),
                                               record.environment.describe(), used_.environment.describe());
      if (origin == Origin::given_file) reject("{}. Pass tuning=auto", mismatch);
      log::info("tuning: {}, so its choices are not used", mismatch);
    } catch (const Error& error) {
      // A checkpoint's choices decide the resumed run's bits, so a fault that may pass must not cost them.
      const bool may_pass = error.status() != ExitStatus::bad_input;
      if (origin == Origin::given_file || (origin == Origin::checkpoint && may_pass)) throw;
      log::warn("tuning goes on without a file that cannot be read, so results may differ in their last bits ({})",
                error.what());
    }
    return "";
  });
  if (!text.empty()) sources_.push_back({origin, path, TuningRecord::from_json(text, path)});
}

std::optional<ChoiceStore::Origin> ChoiceStore::first_origin() const {
  return sources_.empty() ? std::nullopt : std::optional(sources_.front().origin);
}

std::optional<ChoiceStore::Known> ChoiceStore::find(const std::string& op, const std::string& shape) const {
  if (const Choice* choice = measured_.record.find(op, shape)) return Known{*choice, measured_};
  for (const Source& source : sources_) {
    if (const Choice* choice = source.record.find(op, shape)) return Known{*choice, source};
  }
  return std::nullopt;
}

void ChoiceStore::add(const Choice& choice) {
  used_.put(choice);
  measured_.record.put(choice);
}

void ChoiceStore::update_cache() const {
  if (!world_.is_root() || measured_.record.choices.empty()) return;
  try {
    if (!cache_) fail("neither XDG_CACHE_HOME nor HOME is set");
    TuningRecord all{used_.environment};
    try {
      all = TuningRecord::read(*cache_);  // again, since another job may have added to it
    } catch (const Error& error) {
      if (error.status() != ExitStatus::bad_input) throw;
      log::debug("starting a new cache: {}", error.what());
    }
    for (const Choice& choice : measured_.record.choices) all.put(choice);
    std::filesystem::create_directories(cache_->parent_path());
    const Path aside = fmt::format("{}.{}.{}", cache_->string(), world_.host(), getpid());
    OutputFile file(aside);
    file.write(all.to_json());
    file.finish();
    std::filesystem::rename(aside, *cache_);
  } catch (const std::exception& error) {
    log::warn(
        "tuning could not be cached ({}), so a new run will measure again and may differ in its last bits. Set "
        "XDG_CACHE_HOME to a folder that can be written to",
        error.what());
  }
}

}  // namespace bert
