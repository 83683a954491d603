#include "corpus/spooling.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include "cluster/world.h"
#include "corpus/id_rows.h"
#include "corpus/shared_part.h"

namespace bert {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FilePart, path, begin, end)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputReport, files_by_form, invalid_bytes_by_file, file_by_warning, rows, null_rows,
                                   empty_rows, first_with_null, has_table, has_csv)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LetterCounts, letters, long_words, letters_in_long_words, unusual)

namespace {

struct Task {
  FilePart part;
  int64_t bytes = 0;
  int64_t number = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Task, part, bytes, number)

std::vector<Task> divide_files(const TextInput& input, int ranks) {
  const std::vector<Path>& files = input.files;
  std::vector<int64_t> sizes(files.size());
  std::ranges::transform(files, sizes.begin(), [](const Path& file) { return InputFile(file).size(); });
  const int64_t part_bytes =
      std::clamp<int64_t>(std::reduce(sizes.begin(), sizes.end()) / ranks / 4, 16 << 10, 64 << 20);
  std::vector<Task> tasks;
  for (size_t i = 0; i < files.size(); ++i) {
    for (const FilePart& part : TextReader::divide(input, files[i], part_bytes)) {
      tasks.push_back({part, std::min(part.end, sizes[i]) - part.begin, std::ssize(tasks)});
    }
  }
  return tasks;
}

// Each thread gets a part of its own while there are any. After that it joins another's, so that even a single
// compressed file keeps them all busy.
class Dealer {
 public:
  Dealer(const TextInput& input, std::vector<Task> tasks) : input_(input), tasks_(std::move(tasks)) {}

  std::shared_ptr<SharedPart> after(const std::shared_ptr<SharedPart>& finished) {
    const std::lock_guard lock(mutex_);
    std::erase(open_, finished);
    if (turn_++ < tasks_.size()) {
      const Task& task = tasks_[turn_ - 1];
      return open_.emplace_back(std::make_shared<SharedPart>(input_, task.part, task.number));
    }
    if (open_.empty()) return nullptr;
    const std::shared_ptr<SharedPart>& joined = open_[turn_ % open_.size()];
    joined->share();
    return joined;
  }

 private:
  const TextInput& input_;
  std::vector<Task> tasks_;
  std::mutex mutex_;
  size_t turn_ = 0;
  std::vector<std::shared_ptr<SharedPart>> open_;
};

}  // namespace

SpooledText spool_text(const World& world, int threads, TextInput input, const Tokenizer& tokenizer,
                       const Path& folder) {
  std::vector<Task> own;
  std::vector<int64_t> loads(world.size());
  const std::vector<Task> tasks = world.from_root([&] { return divide_files(input, world.size()); });
  input.files.clear();
  for (const Task& task : tasks) {
    if (task.part.begin == 0) input.files.push_back(task.part.path);
    const auto lightest = std::ranges::min_element(loads);
    *lightest += task.bytes;
    if (lightest - loads.begin() == world.rank()) own.push_back(task);
  }

  Spool spool{folder, tokenizer.size() <= 1 << 16};
  Dealer dealer(input, std::move(own));
  const int64_t bytes = std::reduce(loads.begin(), loads.end());
  const LossMeter meter(tokenizer.vocabulary(), bytes);
  std::mutex mutex;  // guards the next three
  LetterCounts letters;
  std::vector<SpoolEntry> entries;
  InputReport report;
  run_team(world, threads, "encoding", bytes, [&](Worker& worker) {
    SpoolWriter writer(spool, int64_t{worker.index} * world.size() + world.rank());
    BulkEncoder encoder(tokenizer);
    std::optional<IdRowSplitter> id_rows;
    if (input.ids_field) id_rows.emplace(tokenizer);
    CorpusChunk chunk;
    LetterCounts seen;
    for (std::shared_ptr<SharedPart> part; !worker.must_stop() && (part = dealer.after(part));) {
      for (int64_t number = 0; !worker.must_stop() && (number = part->next(chunk, worker)) >= 0;) {
        InputReport met;
        part->reader().split(chunk, met);
        meter.count(chunk.text, seen);
        const BulkEncoder::Lines lines = id_rows               ? id_rows->split(chunk)
                                         : input.is_verbatim() ? encoder.encode(chunk.text, chunk.passages)
                                                               : encoder.encode(chunk.text);
        const SpoolEntry entry = writer.add(part->number, number, lines);
        const std::lock_guard lock(mutex);
        entries.push_back(entry);
        report.add(met);
      }
    }
    const std::lock_guard lock(mutex);
    letters.add(seen);
  });
  InputReport whole;
  for (const InputReport& part : world.gather(report)) whole.add(part);
  whole.log(input);
  LetterCounts all_letters;
  for (const LetterCounts& part : world.gather(letters)) all_letters.add(part);
  meter.warn(all_letters, /*is_training=*/false);
  std::vector<SpoolEntry> all_entries;
  for (const auto& part : world.gather(entries)) all_entries.insert(all_entries.end(), part.begin(), part.end());
  spool.set_entries(std::move(all_entries));
  return {std::move(spool), meter.describe_long_words(all_letters) ? all_letters.long_words : 0};
}

}  // namespace bert
