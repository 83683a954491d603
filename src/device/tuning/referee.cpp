#include "device/tuning/referee.h"

#include <algorithm>

#include "core/log.h"
#include "core/text.h"
#include "device/tuning/examiner.h"

namespace bert {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Candidate, name, microseconds, error, flaw, detail)

namespace {

constexpr double kLeastGain = 0.01;  // a smaller one may be noise, and the plain path is the best tested

size_t fastest_admitted(const std::vector<Candidate>& candidates) {
  const auto handicapped = [&](size_t i) {
    return *candidates[i].microseconds * (i == Contest::kPlain ? 1 - kLeastGain : 1);
  };
  std::optional<size_t> fastest;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (candidates[i].is_admitted() && (!fastest || handicapped(i) < handicapped(*fastest))) fastest = i;
  }
  return fastest.value_or(Contest::kPlain);
}

std::string names_of(const std::vector<Candidate>& candidates) {
  std::vector<std::string> names(candidates.size());
  std::ranges::transform(candidates, names.begin(), &Candidate::name);
  return join(names, ", ");
}

void log_result(const Choice& choice, size_t winner) {
  const std::string contest = fmt::format("tuning: {}, {}", choice.op, choice.shape);
  for (const Candidate& candidate : choice.candidates) {
    if (candidate.is_admitted()) continue;
    // A library may refuse what it likes, but a wrong result deserves a look.
    log::write(candidate.flaw.starts_with(kRefusedPrefix) ? log::Level::info : log::Level::warning,
               fmt::format("{}: {} is dropped, since {}", contest, candidate.name, candidate.flaw));
  }
  const auto time_of = [&](size_t i) { return choice.candidates[i].microseconds.value_or(0); };
  log::info("{}: {} wins among {}, with {:.1f} us{}", contest, choice.chosen, choice.candidates.size(), time_of(winner),
            winner == Contest::kPlain ? "" : fmt::format(" against the plain {:.1f} us", time_of(Contest::kPlain)));
}

}  // namespace

size_t Referee::decide(Contest& contest) {
  const std::optional<ChoiceStore::Known> known = store_.find(contest.op(), contest.shape());
  const Choice* earlier = known ? &known->choice : nullptr;
  if (earlier != nullptr && earlier->chosen == kPlainName) {
    store_.reuse(*earlier);
    return Contest::kPlain;
  }
  Examiner examiner(backend_, contest);
  Choice choice{contest.op(), contest.shape(), kPlainName, set_up(contest, examiner)};
  if (choice.candidates.empty()) {
    store_.reuse(choice);  // not cached: the cause may be another program's use of the card
    return Contest::kPlain;
  }
  if (earlier != nullptr) {
    const bool exists = std::ranges::count(choice.candidates, earlier->chosen, &Candidate::name) > 0;
    if (!exists && known->source.origin == ChoiceStore::Origin::given_file) {
      world_.on_root([&] {
        reject("{} chooses '{}' for {} ({}), which is none of: {}. Correct it, or pass tuning=auto",
               known->source.path.string(), earlier->chosen, choice.op, choice.shape, names_of(choice.candidates));
      });
    }
    if (const std::optional<size_t> place = confirm(*earlier, contest, examiner, choice.candidates)) {
      store_.reuse(*earlier);
      return *place;
    }
  }
  const size_t winner = measure(contest, examiner, choice.candidates);
  choice.chosen = choice.candidates[winner].name;
  log_result(choice, winner);
  store_.add(choice);
  return winner;
}

Choice Referee::time_only(Contest& contest, const std::string& reason) {
  if (const auto known = store_.find(contest.op(), contest.shape())) {
    store_.reuse(known->choice);
    return known->choice;
  }
  Examiner examiner(backend_, contest);
  Choice choice{contest.op(), contest.shape(), kPlainName, set_up(contest, examiner)};
  world_.together([&] {
    for (size_t i = 0; i < choice.candidates.size(); ++i) {
      // The first run makes plans, which is not what is being timed.
      choice.candidates[i].flaw = examiner.attempt(choice.candidates[i].name, [&] {
        contest.prepare(i, 0);
        contest.run();
      });
    }
    examiner.time(choice.candidates);
  });
  share(choice.candidates);
  for (size_t i = 1; i < choice.candidates.size(); ++i) {
    if (choice.candidates[i].is_admitted()) choice.candidates[i].flaw = reason;
  }
  store_.add(choice);
  return choice;
}

// Cards of different kinds may offer different numbers of candidates. Only those that all have take part.
Referee::Candidates Referee::set_up(Contest& contest, const Examiner& examiner) const {
  std::vector<std::string> names;
  std::string refusal;
  world_.together([&] { refusal = examiner.attempt("setting up", [&] { names = contest.set_up(); }); });
  Candidates candidates(world_.minimum(std::ssize(names)));
  for (size_t i = 0; i < candidates.size(); ++i) candidates[i] = {.name = names[i], .detail = contest.detail_of(i)};
  if (candidates.empty()) {
    log::warn("tuning: {}, {}: the plain path is used, since nothing could be tried ({})", contest.op(),
              contest.shape(), std::ranges::max(world_.gather(refusal)));
  }
  return candidates;
}

std::optional<size_t> Referee::confirm(const Choice& earlier, const Contest& contest, Examiner& examiner,
                                       Candidates candidates) const {
  const size_t place = std::ranges::find(candidates, earlier.chosen, &Candidate::name) - candidates.begin();
  std::string flaw = "it is no longer on offer";
  if (place < candidates.size()) {
    check_sizes(0, contest, examiner, candidates, place);
    // cuBLASLt does not promise the order of its list. The details are now rank 0's on every rank, as in the record.
    const auto before = std::ranges::find(earlier.candidates, earlier.chosen, &Candidate::name);
    const bool has_moved = before != earlier.candidates.end() && before->detail != candidates[place].detail;
    flaw = has_moved ? "another algorithm now has its place in cuBLASLt's list" : candidates[place].flaw;
    if (flaw.empty()) return place;
  }
  log::warn("tuning: {}, {}: the earlier choice, {}, is dropped, since {}. Results may differ in their last bits",
            contest.op(), contest.shape(), earlier.chosen, flaw);
  return std::nullopt;
}

size_t Referee::measure(const Contest& contest, Examiner& examiner, Candidates& candidates) const {
  world_.together([&] {
    for (size_t i = 0; i < candidates.size(); ++i) examiner.check(i, 0, candidates[i]);
    examiner.time(candidates);
  });
  share(candidates);
  while (true) {
    const size_t leader = fastest_admitted(candidates);
    if (leader != Contest::kPlain) check_sizes(1, contest, examiner, candidates, leader);
    if (leader == Contest::kPlain || candidates[leader].is_admitted()) return leader;
  }
}

void Referee::check_sizes(int first_size, const Contest& contest, Examiner& examiner, Candidates& candidates,
                          size_t index) const {
  world_.together([&] {
    for (int size = first_size; size < contest.count_sizes() && candidates[index].is_admitted(); ++size) {
      examiner.check(index, size, candidates[index]);
    }
  });
  share(candidates);
}

void Referee::share(Candidates& candidates) const {
  const std::vector<Candidates> by_rank = world_.gather(candidates);
  for (size_t i = 0; i < candidates.size(); ++i) {
    Candidate& all = candidates[i] = by_rank.front()[i];
    std::vector<size_t> flawed_ranks;
    for (size_t rank = 0; rank < by_rank.size(); ++rank) {
      all.microseconds = std::max(all.microseconds, by_rank[rank][i].microseconds);
      all.error = std::max(all.error, by_rank[rank][i].error);
      if (!by_rank[rank][i].is_admitted()) flawed_ranks.push_back(rank);
    }
    if (flawed_ranks.empty()) continue;
    all.flaw = by_rank[flawed_ranks.front()][i].flaw;
    if (flawed_ranks.size() < by_rank.size()) all.flaw += fmt::format(" (on rank {})", flawed_ranks.front());
  }
}

}  // namespace bert
