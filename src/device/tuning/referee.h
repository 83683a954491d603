// Settles contests for all ranks together, so that they end with one result. All ranks make every call.
#pragma once

#include <optional>

#include "device/tuning/choice_store.h"
#include "device/tuning/contest.h"

namespace bert {

class Examiner;

class Referee {
 public:
  Referee(const World& world, Backend& backend, ChoiceStore& store) : world_(world), backend_(backend), store_(store) {}

  // Returns the winner's place among the candidates. An earlier choice stands if it passes the checks again; otherwise
  // the fastest wins that is sound on every rank.
  size_t decide(Contest& contest);
  // Only times the candidates, and admits none but the plain one, for this reason.
  Choice time_only(Contest& contest, const std::string& reason);

 private:
  using Candidates = std::vector<Candidate>;

  Candidates set_up(Contest& contest, const Examiner& examiner) const;
  std::optional<size_t> confirm(const Choice& earlier, const Contest& contest, Examiner& examiner,
                                Candidates candidates) const;
  size_t measure(const Contest& contest, Examiner& examiner, Candidates& candidates) const;
  void check_sizes(int first_size, const Contest& contest, Examiner& examiner, Candidates& candidates,
                   size_t index) const;
  // Gives each candidate the slowest rank's time, the largest error, and any rank's flaw.
  void share(Candidates& candidates) const;

  const World& world_;
  Backend& backend_;
  ChoiceStore& store_;
};

}  // namespace bert
