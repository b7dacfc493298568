#include "tools/check/survey/survey.h"

#include "tools/check/judge/expectation.h"

namespace weft::checking {
namespace {

struct Interruption {};

// The first call of a process only notes where the counters stand.
void read_health(Survey& survey) {
  std::vector<Task> tasks;
  tasks.reserve(survey.layout.hosts.size());
  for (const HostSlot& host : survey.layout.hosts)
    tasks.push_back(
        {.probe = Probe::health, .rank = host.ranks.front(), .with_gpus = survey.layout.with_gpus});
  const std::vector<Outcome> outcomes = survey.run(tasks);
  for (int host = 0; host < survey.layout.host_count(); ++host) {
    const Outcome& outcome = outcomes[host];
    if (outcome.error.empty()) {
      survey.measured.health[host] = decoded<HostHealth>(outcome.text);
    } else if (!outcome.lost) {
      survey.measured.health[host].error = outcome.error;
    }
  }
}

}  // namespace

Survey::Survey(const Layout& its_layout, const Standards& its_standards, const SurveyOptions& its_options,
               const RunRound& run_round)
    : layout(its_layout),
      standards(its_standards),
      options(its_options),
      measured{.rails = std::vector<RailResults>(layout.rails.size())},
      run_round_(run_round),
      deadline_(options.budget),
      present_(layout.hosts.size(), true) {}

std::vector<Outcome> Survey::run(const std::vector<Task>& tasks) {
  if (tasks.empty()) return {};
  ++measured.rounds;
  std::vector<Outcome> outcomes = run_round_(tasks);
  // The signal may have ended other ranks, which is no fault of theirs.
  if (options.is_interrupted()) throw Interruption();  // NOLINT(bugprone-std-exception-baseclass)
  for (size_t index = 0; index < tasks.size(); ++index) {
    const int rank = tasks[index].rank;
    if (outcomes[index].lost && measured.lost.emplace(rank, outcomes[index].error).second)
      present_[host_of(layout, rank)] = false;
  }
  return outcomes;
}

bool Survey::may_start(std::string_view stage, int round, int total) {
  measured.out_of_time |= deadline_.expired();
  if (!measured.out_of_time) options.progress(stage, round, total);
  return !measured.out_of_time;
}

std::vector<Outcome> run_with_nccl(Survey& survey, std::vector<Task> tasks, size_t group) {
  std::vector<Task> requests;
  for (size_t first = 0; first < tasks.size(); first += group)
    requests.push_back({.probe = Probe::nccl_id, .rank = tasks[first].rank, .gpu = tasks[first].gpu});
  const std::vector<Outcome> names = survey.run(requests);
  std::vector<Task> named;
  for (size_t index = 0; index < tasks.size(); ++index) {
    const Outcome& name = names[index / group];
    name.text.copy(tasks[index].nccl_id.data(), tasks[index].nccl_id.size());
    if (name.error.empty()) named.push_back(tasks[index]);
  }
  const std::vector<Outcome> ran = survey.run(named);
  std::vector<Outcome> outcomes;
  for (size_t index = 0, next = 0; index < tasks.size(); ++index)
    outcomes.push_back(names[index / group].error.empty() ? ran[next++] : names[index / group]);
  return outcomes;
}

Measurements survey(const Layout& layout, const Standards& standards, const SurveyOptions& options,
                    const RunRound& run_round) {
  Survey survey(layout, standards, options, run_round);
  try {
    read_health(survey);
    survey_hosts(survey);
    survey_rails(survey, false);
    survey_rails(survey, true);
    survey_all_reduce(survey);
    read_health(survey);
  } catch (const Interruption&) {
    survey.measured.was_interrupted = true;
  }
  std::erase_if(survey.measured.figures, is_unmeasured);
  return std::move(survey.measured);
}

}  // namespace weft::checking
