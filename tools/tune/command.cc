// `weft tune`: times the candidates on the job that it is started as.
#include "tools/command.h"

#include <CLI/CLI.hpp>

#include <cstdlib>
#include <numeric>
#include <set>

#include "runtime/bootstrap/saved_tuning.h"
#include "support/error.h"
#include "support/log.h"
#include "tools/bench/algorithms.h"
#include "tools/bench/measure.h"
#include "tools/collective_names.h"
#include "tools/tune/report.h"

namespace weft::tools {
namespace {

// A candidate predicted to be this much slower would only take time.
constexpr double kHopeless = 8;
constexpr double kWorthTryingUs = 1000;
// Two stray rounds at either end then leave the quartiles alone.
constexpr int kRounds = 9;
constexpr int kMostFactor = 1024;

struct TuneOptions {
  std::vector<std::string> collectives{"all-reduce", "all-gather", "reduce-scatter", "broadcast"};
  std::string min_bytes = "8";
  std::string max_bytes = "64M";
  int factor = 4;
  std::string type = "float32";
  std::string device = "cpu";
  std::optional<std::string> output;
  std::string format = "text";
};

// By bisection, from the call's count towards `limit`: the last at which the planner still makes its choice.
uint64_t furthest_count_planned_alike(const Planner& planner, Collective call, uint64_t limit) {
  const std::string choice(planner.choose(call).name);
  uint64_t alike = call.count;
  while (alike != limit) {
    call.count = std::midpoint(limit, alike);  // rounds towards the limit
    if (planner.choose(call).name == choice) {
      alike = call.count;
    } else {
      limit = call.count > alike ? call.count - 1 : call.count + 1;
    }
  }
  return alike;
}

Race race(Communicator& comm, bench::Bed& bed, const Planner& planner, const bench::Contender& weft,
          const Collective& call) {
  const double best_predicted = planner.choose(call).predicted_us;
  Race race{call.kind, call.whole_bytes(comm.size())};
  if (call.count > 0) {
    const size_t unit = race.bytes / call.count;
    race.planned_min_bytes = (furthest_count_planned_alike(planner, call, 1) - 1) * unit + 1;
    race.planned_max_bytes = furthest_count_planned_alike(planner, call, call.count * kMostFactor) * unit;
  }
  std::vector<bench::Contender> contenders;
  for (const Plan& plan : bench::runnable_plans(planner, call)) {
    if (plan.predicted_us > std::max(kHopeless * best_predicted, kWorthTryingUs)) continue;
    race.entries.push_back({std::string(plan.name), plan.predicted_us});
    contenders.push_back(bench::pinned(weft, comm, bed.memory(), call.kind, std::string(plan.name)));
  }
  const int calls = static_cast<int>(std::clamp(5000 / best_predicted, 2.0, 20.0));
  const std::vector<bench::Measurement> times = bench::measure(
      comm, bed, call, contenders, {.warm_up_calls = 1, .rounds = kRounds, .calls_per_round = calls});
  for (size_t index = 0; index < times.size(); ++index) {
    race.entries[index].round_us = times[index].round_us;
    if (times[index].wrong > 0)
      fail(ErrorCode::internal, "{} gave wrong results for {}", race.entries[index].name, describe(call));
  }
  return race;
}

int run_tune(const TuneOptions& options) {
  const size_t first = parse_bytes(options.min_bytes);
  const size_t last = parse_bytes(options.max_bytes);
  if (first == 0 || first > last) fail(ErrorCode::invalid_argument, "-b must be from 1 to -e");
  const DataType type = parse_type(options.type);
  std::set<CollectiveKind> kinds;
  for (const std::string& name : options.collectives) kinds.insert(parse_collective(name));

  // An earlier table would pass for the planner's own choice, and could decide which back ends start.
  ::setenv("WEFT_TUNING", kTuningOff, 1);
  Communicator comm;
  const std::unique_ptr<bench::Bed> bed =
      options.device == "cuda" ? bench::make_cuda_bed(comm, true) : bench::make_host_bed(comm);
  const Planner planner = bench::planner_of(comm, bed->memory());
  if (!planner.job().options.algorithm.empty())
    fail(ErrorCode::invalid_argument, "WEFT_ALGORITHM leaves nothing to tune; unset it");
  std::optional<TableFile> file;
  if (comm.rank() == 0) file.emplace(options.output, JobShape::of(planner.job()));
  const bench::Contender weft = bench::weft_contender("weft", comm, *bed, last, bench::BufferKind::ordinary);

  std::vector<Race> races;
  for (const CollectiveKind kind : kinds) {
    Collective previous{.count = SIZE_MAX};
    for (size_t bytes = first; bytes <= last; bytes *= options.factor) {
      const Collective call = kind == CollectiveKind::barrier
                                  ? Collective{}
                                  : bench::sized({.kind = kind, .type = type}, bytes, comm.size());
      if (std::exchange(previous, call) == call || (call.count == 0 && kind != CollectiveKind::barrier))
        continue;
      races.push_back(race(comm, *bed, planner, weft, call));
      if (file && options.format == "text") print_race(races.back(), races.size() == 1);
    }
  }
  if (races.empty())
    fail(ErrorCode::invalid_argument, "{} holds no whole element for each rank; raise -e",
         format_bytes(last));
  if (!file) return kExitSuccess;
  file->save(choices_of(races));
  options.format == "json" ? print_json(races, *file) : print_summary(races, *file);
  return kExitSuccess;
}

}  // namespace

Action define_tune(CLI::App& command) {
  const auto options = std::make_shared<TuneOptions>();
  command.option_defaults()->always_capture_default();
  command.add_option("collectives", options->collectives, "What to tune");
  command.add_option("-b,--minbytes", options->min_bytes, "First size of the whole buffer");
  command.add_option("-e,--maxbytes", options->max_bytes, "Last size");
  command.add_option("-f,--stepfactor", options->factor, "Factor between sizes")
      ->check(CLI::Range(2, kMostFactor));
  command.add_option("-d,--datatype", options->type, "Element type");
  command.add_option("--device", options->device, "Where the buffers are")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  command
      .add_option("--output", options->output,
                  "Write the table here, for WEFT_TUNING, and not where jobs find it by themselves")
      ->type_name("FILE");
  command.add_option("--format", options->format, "How to print")->check(CLI::IsMember({"text", "json"}));
  return [options] { return run_tune(*options); };
}

}  // namespace weft::tools
