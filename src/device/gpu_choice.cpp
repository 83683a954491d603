#include "device/gpu_choice.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/errors.h"
#include "core/text.h"

namespace bert {

namespace {

void require_a_gpu_each(const std::vector<GpuReport>& reports) {
  const auto is_blind = [](const GpuReport& report) { return report.gpus.empty(); };
  const auto first = std::ranges::find_if(reports, is_blind);
  if (first == reports.end()) return;
  reject("{} of {} can use no GPU. Rank {} on {} sees 0 GPUs: {}. To train on the CPU, pass device=cpu",
         std::ranges::count_if(reports, is_blind), counted(std::ssize(reports), "rank"), first - reports.begin(),
         first->host, first->problem);
}

// Returns how many GPUs the host's ranks see between them.
size_t choose_on_host(const std::vector<GpuReport>& reports, const std::vector<int>& ranks, GpuChoice& choice) {
  const std::string& host = reports[ranks[0]].host;
  std::set<std::string> visible;
  for (const int rank : ranks) {
    for (const Gpu& gpu : reports[rank].gpus) visible.insert(gpu.uuid);
  }
  std::map<std::string, int> rank_by_uuid;
  for (size_t local_rank = 0; local_rank < ranks.size(); ++local_rank) {
    // This serves a launcher that shows each rank all the GPUs, and one that shows it only its own.
    const int rank = ranks[local_rank];
    const size_t index = local_rank % reports[rank].gpus.size();
    choice.index_by_rank[rank] = narrow<int>(index);
    const auto [holder, is_free] = rank_by_uuid.emplace(reports[rank].gpus[index].uuid, rank);
    if (is_free) continue;
    reject("{} has {} and {} visible, so ranks {} and {} would share the same GPU ({}). {}", host,
           counted(std::ssize(ranks), "rank"), counted(std::ssize(visible), "GPU"), holder->second, rank, holder->first,
           visible.size() < ranks.size()
               ? fmt::format("Start one rank for each GPU (mpiexec -np {} on one host), or check CUDA_VISIBLE_DEVICES",
                             visible.size())
               : "Give each rank its own CUDA_VISIBLE_DEVICES, or unset it");
  }
  return visible.size();
}

Precision choose_precision(std::optional<Precision> wanted, const Gpu& oldest, const std::string& host) {
  const Precision best = oldest.generation >= 80   ? Precision::bf16
                         : oldest.generation >= 70 ? Precision::fp16
                                                   : Precision::fp32;
  if (wanted && !runs_on(*wanted, oldest.generation)) {
    reject("precision is {}, which needs sm_80 or later, and the {} on {} is sm_{}. Pass precision={} or auto",
           name_of(*wanted), oldest.name, host, oldest.generation, name_of(best));
  }
  return wanted.value_or(best);
}

}  // namespace

bool any_gpu(const std::vector<GpuReport>& reports) {
  return std::ranges::any_of(reports, [](const GpuReport& r) { return !r.gpus.empty() || r.has_unusable_gpu; });
}

GpuChoice choose_gpus(const std::vector<GpuReport>& reports, std::optional<Precision> precision) {
  require_a_gpu_each(reports);
  std::map<int, std::vector<int>> ranks_by_host;
  for (int rank = 0; rank < std::ssize(reports); ++rank)
    ranks_by_host[reports[rank].first_rank_of_host].push_back(rank);

  GpuChoice choice{.index_by_rank = std::vector<int>(reports.size())};
  size_t all_gpus = 0;
  for (const auto& [first_rank, ranks] : ranks_by_host) {
    const size_t gpus = choose_on_host(reports, ranks, choice);
    all_gpus += gpus;
    if (gpus == ranks.size() || !choice.warning.empty()) continue;
    choice.warning =
        fmt::format("{} has {} and only {}, which leaves {} idle", reports[first_rank].host,
                    counted(narrow<int64_t>(gpus), "GPU"), counted(std::ssize(ranks), "rank"), gpus - ranks.size());
  }
  if (!choice.warning.empty()) {
    choice.warning += fmt::format(". To use them all, run: mpiexec -np {}{} bert_pretrain CONFIG", all_gpus,
                                  ranks_by_host.size() > 1 ? " (placing one rank for each GPU on every host)" : "");
  }

  const auto gpu_of = [&](size_t rank) -> const Gpu& { return reports[rank].gpus[choice.index_by_rank[rank]]; };
  size_t oldest = 0;
  choice.memory_bytes = gpu_of(0).memory_bytes;
  for (size_t rank = 1; rank < reports.size(); ++rank) {
    if (gpu_of(rank).generation < gpu_of(oldest).generation) oldest = rank;
    choice.memory_bytes = std::min(choice.memory_bytes, gpu_of(rank).memory_bytes);
  }
  choice.precision = choose_precision(precision, gpu_of(oldest), reports[oldest].host);
  return choice;
}

}  // namespace bert
