#include "corpus/lddl.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"
#include "corpus/earlier_output.h"
#include "corpus/team.h"
#include "data/pair_shard.h"
#include "io/tables/packed_integers.h"
#include "io/tables/table_reader.h"

namespace bert {
namespace {

// The last two are there if LDDL has masked the pairs.
constexpr std::array kLddlColumns = {"A", "B", "is_random_next", "masked_lm_positions", "masked_lm_labels"};
enum LddlColumn : uint8_t { kFirstText, kSecondText, kIsRandom, kMaskedPlaces, kTrueTokens };

using TokenIds = std::unordered_map<std::string_view, int32_t>;

// The segments and the true tokens are word pieces with spaces between them.
class LddlReader {
 public:
  LddlReader(const Path& file, const Tokenizer& tokenizer, const TokenIds& ids)
      : table_(TableReader::open({file}, TableFormat::parquet)), tokenizer_(tokenizer), ids_(ids) {
    const bool is_masked =
        table_->find_column(kLddlColumns[kMaskedPlaces]) || table_->find_column(kLddlColumns[kTrueTokens]);
    std::vector<size_t> columns;
    for (const char* name : std::span(kLddlColumns).first(is_masked ? kLddlColumns.size() : size_t{kMaskedPlaces})) {
      const std::optional<size_t> column = table_->find_column(name);
      if (!column) {
        reject("{} lacks LDDL's column '{}'; it has: {}. Encode LDDL's files by themselves", file.string(), name,
               table_->list_columns());
      }
      columns.push_back(*column);
    }
    table_->select(std::move(columns));
  }

  bool next(StoredPair& pair) {
    if (!table_->next(row_)) return false;
    read_pieces(kFirstText, first_);
    read_pieces(kSecondText, second_);
    tokenizer_.sequence_template().build(first_, second_, pair.sequence);
    const std::string_view label = row_[kIsRandom].text;
    if (!is_any_of(label, {"true", "false", "1", "0"})) refuse(kIsRandom, "is neither true nor false");
    pair.label = is_any_of(label, {"true", "1"}) ? 1 : 0;
    if (row_.size() > kMaskedPlaces) read_masks(pair);
    return true;
  }

  bool is_masked() const { return table_->find_column(kLddlColumns[kMaskedPlaces]).has_value(); }

 private:
  [[noreturn]] void refuse(LddlColumn column, const std::string& fault) const {
    reject("{}: {} {}. Make the file again with LDDL", table_->place(), kLddlColumns.at(column), fault);
  }

  void read_pieces(LddlColumn column, std::vector<int32_t>& ids) const {
    if (row_[column].kind != Cell::Kind::text) refuse(column, "holds no text");
    const std::string_view text = row_[column].text;
    ids.clear();
    for (size_t start = 0; (start = text.find_first_not_of(' ', start)) != std::string_view::npos;) {
      const std::string_view piece = text.substr(start, text.find(' ', start) - start);
      const auto id = ids_.find(piece);
      if (id == ids_.end()) {
        reject("{}: {} has the piece '{}', which {} lacks. Give --tokenizer the vocab.txt that LDDL was run with",
               table_->place(), kLddlColumns.at(column), shortened(piece, 100), tokenizer_.files().path.string());
      }
      ids.push_back(id->second);
      start += piece.size();
    }
  }

  // LDDL counts the positions in [CLS] A [SEP] B [SEP].
  void read_masks(StoredPair& pair) {
    read_pieces(kTrueTokens, pair.masked_ids);
    const auto positions = integers_of(row_[kMaskedPlaces], integers_);
    if (!positions || positions->size() != pair.masked_ids.size()) {
      refuse(kMaskedPlaces, fmt::format("is no array of {} positions, one for each label", pair.masked_ids.size()));
    }
    const int64_t first_end = 1 + std::ssize(first_);
    const int64_t second_start = tokenizer_.sequence_template().start_of_second(std::ssize(first_));
    pair.masked_positions.clear();
    for (const int64_t position : *positions) {
      if (position < 1 || position == first_end || position > first_end + std::ssize(second_)) {
        refuse(kMaskedPlaces, fmt::format("holds {}, which is no place in A or B", position));
      }
      const int64_t shift = position < first_end ? 0 : second_start - (first_end + 1);
      pair.masked_positions.push_back(static_cast<int32_t>(position + shift));
    }
  }

  std::unique_ptr<TableReader> table_;
  const Tokenizer& tokenizer_;
  const TokenIds& ids_;
  TableRow row_;
  std::vector<int32_t> first_;
  std::vector<int32_t> second_;
  std::vector<int64_t> integers_;
};

// A shard's shape must be known before its first row, so the file is read twice.
PairShardShape convert_file(const Path& file, const Path& shard, const Tokenizer& tokenizer, const TokenIds& ids,
                            const Worker& worker) {
  StoredPair pair;
  LddlReader survey(file, tokenizer, ids);
  PairShardShape shape{.is_masked = survey.is_masked()};
  while (!worker.must_stop() && survey.next(pair)) shape.add(pair);
  if (shape.rows == 0) return shape;
  PairShardWriter writer(shard, tokenizer.files(), shape);
  for (LddlReader reader(file, tokenizer, ids); !worker.must_stop() && reader.next(pair);) writer.add(pair);
  if (!worker.must_stop()) writer.finish();
  return shape;
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PairShardShape, rows, width, predictions, is_masked)

bool is_lddl_file(const Path& file) {
  if (evident_table_format({file}) != TableFormat::parquet) return false;
  const std::unique_ptr<TableReader> table = TableReader::open({file}, TableFormat::parquet);
  return std::ranges::all_of(std::span(kLddlColumns).first(kMaskedPlaces),
                             [&](const char* name) { return table->find_column(name).has_value(); });
}

void write_lddl_shards(const World& world, int threads, const std::vector<Path>& files, const Tokenizer& tokenizer,
                       const Path& folder) {
  const std::vector<Path> all_files = world.from_root([&] { return std::vector(files); });
  TokenIds ids;
  for (int32_t id = 0; id < tokenizer.size(); ++id) ids[tokenizer.token(id)] = id;
  std::mutex mutex;
  std::vector<PairShardShape> shapes;
  std::atomic<int64_t> next = world.rank();
  run_team(world, threads, "writing shards", std::ssize(all_files), [&](Worker& worker) {
    while (!worker.must_stop() && (worker.position = next.fetch_add(world.size())) < std::ssize(all_files)) {
      const Path shard = folder / shard_name(/*is_held_out=*/false, worker.position);
      const PairShardShape shape = convert_file(all_files[worker.position], shard, tokenizer, ids, worker);
      worker.count_done(1);
      const std::lock_guard lock(mutex);
      shapes.push_back(shape);
    }
  });
  int64_t rows = 0;
  int64_t masked_rows = 0;
  int64_t width = 0;
  for (const std::vector<PairShardShape>& of_rank : world.gather(shapes)) {
    for (const PairShardShape& shape : of_rank) {
      rows += shape.rows;
      masked_rows += shape.is_masked ? shape.rows : 0;
      width = std::max(width, shape.width);
    }
  }
  world.together([&] {
    if (rows == 0) reject("LDDL's files hold no pairs. Check the paths");
  });
  log::info(
      "read {} as LDDL's Parquet: {} pairs of up to {} tokens, of which {} keep LDDL's masks and {} are masked while "
      "training",
      counted(std::ssize(all_files), "file"), rows, width, masked_rows, rows - masked_rows);
}

}  // namespace bert
