// Tells from the environment what has started this process.
#include <algorithm>
#include <cstdlib>

#include "runtime/bootstrap/find_agent.h"
#include "support/log.h"
#include "support/socket/tcp.h"
#include "support/text.h"
#include "topology/discover/processors.h"

namespace weft {
namespace {

std::string text_of(const char* name) {
  const char* value = std::getenv(name);
  return std::string(trim(value ? value : ""));
}

bool is_set(const char* name) { return !text_of(name).empty(); }

// From the first of the variables that is set.
int number_in(std::initializer_list<const char*> names) {
  const auto* name = std::ranges::find_if(names, is_set);
  if (name == names.end())
    fail(ErrorCode::invalid_argument, "this way of starting a job needs {}", *names.begin());
  const int number = to_integer(text_of(*name)).value_or(-1);
  if (number < 0)
    fail(ErrorCode::invalid_argument, "{} is '{}', but must be a whole number", *name, text_of(*name));
  return number;
}

struct Place {
  Place(std::initializer_list<const char*> rank_names, std::initializer_list<const char*> size_names)
      : rank(number_in(rank_names)), size(number_in(size_names)) {
    if (rank < size) return;
    fail(ErrorCode::invalid_argument, "{} is {}, but {} is only {}",
         *std::ranges::find_if(rank_names, is_set), rank, *std::ranges::find_if(size_names, is_set), size);
  }
  int rank;
  int size;
};

std::unique_ptr<Bootstrap> alone() { return caller_bootstrap({.size = 1}); }

std::string run_id() { return text_of("TORCHELASTIC_RUN_ID"); }

std::string master_address() { return format_address(text_of("MASTER_ADDR"), number_in({"MASTER_PORT"})); }

std::unique_ptr<Bootstrap> through_agents(Place place, control::Attach attach, const Settings& settings) {
  if (place.size == 1) return alone();
  attach.process = place.rank;
  attach.processes = place.size;
  attach.patience_seconds = settings.timeout.count();
  if (place.rank != 0) attach.listen.clear();
  return agent_bootstrap(link_to_free_agent(std::move(attach), settings), control::kJobScope, place.rank,
                         place.size);
}

std::unique_ptr<Bootstrap> at_given_coordinator(const Settings& settings) {
  if (settings.token.empty()) {
    fail(ErrorCode::invalid_argument, "{} needs {}: a secret that all the ranks share", kCoordinatorVariable,
         kTokenVariable);
  }
  const Place place({kRankVariable, "RANK", "JOB_COMPLETION_INDEX", "SLURM_PROCID"},
                    {kSizeVariable, "WORLD_SIZE", "SLURM_STEP_NUM_TASKS"});
  const auto [host, port] = parse_address(split(settings.coordinator, ",").at(0));
  // The agents stretch a short token, which makes guessing slow but not impossible.
  constexpr size_t kShortestSafeToken = 12;
  if (place.rank == 0 && settings.token.size() < kShortestSafeToken && !is_loopback(host)) {
    warn(
        "{} is short enough to be guessed by anyone who can reach {}. `openssl rand -hex 32` makes a good "
        "one",
        kTokenVariable, settings.coordinator);
  }
  // The agent's name outlasts a restart, and only has to be the same on one host.
  return through_agents(
      place,
      {.job = fmt::format("{}/{}.{}", settings.coordinator, run_id(), text_of("TORCHELASTIC_RESTART_COUNT")),
       .coordinator = settings.coordinator,
       .token = settings.token,
       .listen = listen_address(port, is_loopback(host))},
      settings);
}

// The launcher gives the ranks nothing in common but a name, so the job's directory carries address and
// token.
std::unique_ptr<Bootstrap> at_job_directory(Place place, const std::string& job, bool one_host,
                                            const Settings& settings) {
  return through_agents(place, {.job = job, .listen = listen_address(0, one_host)}, settings);
}

std::unique_ptr<Bootstrap> by_torch_variables(const Settings& settings) {
  const Place place({"RANK"}, {"WORLD_SIZE"});
  if (place.size == 1) return alone();
  const std::string address = master_address();
  if (text_of("TORCHELASTIC_USE_AGENT_STORE") == "True") {
    return torch_store_bootstrap(address, run_id(), place.rank, place.size, settings.timeout);
  }
  const bool one_host =
      text_of("LOCAL_WORLD_SIZE") == text_of("WORLD_SIZE") || is_loopback(text_of("MASTER_ADDR"));
  // Jobs on hosts that share a home may each be at localhost:29500. A restart has another port, whereas the
  // nodes count restarts each by itself.
  const std::string name = address + run_id() + (is_loopback(text_of("MASTER_ADDR")) ? this_host_name() : "");
  return at_job_directory(place, fmt::format("torch-{:016x}", std::hash<std::string>()(name)), one_host,
                          settings);
}

std::unique_ptr<Bootstrap> under_srun(const Settings& settings) {
  return at_job_directory(
      {{"SLURM_PROCID"}, {"SLURM_STEP_NUM_TASKS"}},
      fmt::format("slurm-{}.{}", number_in({"SLURM_JOB_ID"}), number_in({"SLURM_STEP_ID"})),
      text_of("SLURM_STEP_NUM_NODES") == "1", settings);
}

bool counts_several(const char* name) { return to_integer(text_of(name)).value_or(0) > 1; }

// Running such a job as so many single ranks would give wrong sums without a word.
void refuse_other_launchers() {
  for (const char* name : {kSizeVariable, "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (!counts_several(name)) continue;
    fail(ErrorCode::unsupported,
         "{}={} shows a job of several ranks, but not how they are to meet. Start it with `weft run`, "
         "mpirun, srun "
         "or torchrun, set {} and {}, or give weft_init a store or an MPI communicator",
         name, text_of(name), kCoordinatorVariable, kTokenVariable);
  }
}

}  // namespace

bool is_under_weft_run(const Settings& settings) {
  return !settings.launcher.empty() && !is_set("TORCHELASTIC_RUN_ID");
}

// Launchers nest: torchrun runs inside any other, and mpirun inside srun. The innermost comes first.
std::unique_ptr<Bootstrap> launcher_bootstrap(const Settings& settings) {
  if (is_under_weft_run(settings)) {
    return agent_bootstrap(link_to_supervisor(settings), control::kJobScope, settings.rank, settings.size);
  }
  if (!settings.coordinator.empty()) return at_given_coordinator(settings);
  if (is_set("TORCHELASTIC_RUN_ID")) return by_torch_variables(settings);
  if (is_set("PMIX_NAMESPACE")) return pmix_bootstrap();
  if (is_set("PMI_FD")) {
    const Place place({"PMI_RANK"}, {"PMI_SIZE"});
    return place.size == 1 ? alone() : pmi_bootstrap(number_in({"PMI_FD"}), place.rank, place.size);
  }
  if (is_set("RANK") && is_set("MASTER_ADDR") && counts_several("WORLD_SIZE"))
    return by_torch_variables(settings);
  if (counts_several("SLURM_STEP_NUM_TASKS") && !is_set("OMPI_COMM_WORLD_SIZE")) return under_srun(settings);
  refuse_other_launchers();
  return alone();
}

}  // namespace weft
