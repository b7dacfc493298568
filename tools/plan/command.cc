// `weft plan`: its options.
#include "tools/command.h"

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/log.h"
#include "tools/collective_names.h"
#include "tools/plan/job.h"
#include "tools/plan/report.h"

namespace weft::tools {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
constexpr size_t kMaxPlannedBytes = size_t{1} << 50;

struct PlanOptions {
  std::string collective;
  std::optional<std::string> bytes;
  std::string type = "float32";
  std::string op = "sum";
  std::string wire = "plain";
  bool simulate = false;
  std::string format = "text";
  JobOptions job;
  MoeOptions moe;
};

// Without its count.
Collective call_of(const PlanOptions& options) {
  const CollectiveKind kind = parse_collective(options.collective);
  const std::vector<DataType> types = parse_types(options.type);
  const std::vector<ReduceOp> ops = parse_operators(options.op);
  if (types.size() > 1 || ops.size() > 1) fail(kInvalid, "a plan is for one type and one operator, not all");
  if (kind == CollectiveKind::barrier) return {};
  const Collective call{.kind = kind, .type = types[0], .op = reduces(kind) ? ops[0] : ReduceOp::sum};
  if (is_bitwise(call.op) && is_floating(call.type))
    fail(kInvalid, "-o {} needs an integer type, such as -d int32", options.op);
  return with_wire(call, options.wire);
}

// Rounds down to whole elements for each rank, as `weft bench` does.
size_t count_for(Collective call, size_t bytes, int ranks) {
  if (call.kind == CollectiveKind::barrier) return 0;
  call.count = 1;
  const size_t least = call.whole_bytes(ranks);
  if (bytes == 0 || bytes >= least) return bytes / least;
  warn("--bytes is the whole buffer, and this call's least is {}: planning for that", format_bytes(least));
  return 1;
}

void print(const PlanOptions& options, const nlohmann::ordered_json& report) {
  fmt::print("{}", options.format == "json" ? report.dump(2) + '\n' : report_as_text(report));
}

int plan_moe(const PlanOptions& options) {
  if (const std::optional<Planner> planner = make_planner(options.job))
    print(options, report_moe(*planner, options.moe.layers(options.type, planner->job().ranks())));
  return kExitSuccess;
}

int run_plan(const PlanOptions& options) {
  Collective call = call_of(options);
  const size_t bytes = options.bytes ? parse_bytes(*options.bytes) : 0;
  if (bytes > kMaxPlannedBytes) fail(kInvalid, "--bytes may be at most {}", format_bytes(kMaxPlannedBytes));
  const std::optional<Planner> planner = make_planner(options.job);
  if (!planner) return kExitSuccess;

  const bool sweeps = !options.bytes && call.kind != CollectiveKind::barrier;
  call.count = count_for(call, bytes, planner->job().ranks());
  const nlohmann::ordered_json report =
      sweeps ? report_sweep(*planner, call) : report_call(*planner, call, options.simulate);
  const std::string& forced = planner->job().options.algorithm;
  if (!sweeps && !forced.empty() && report["chosen"] != forced)
    warn("'{}' is not a candidate for this call, so it holds only for phases that can use it", forced);
  print(options, report);
  return kExitSuccess;
}

void add_job_options(CLI::App& command, JobOptions& job) {
  const CLI::Range ranks(1, kMaxPlannedRanks);
  CLI::Option* const from =
      command.add_option("--from", job.sources, "Read the topology from files that weft topo reads")
          ->type_name("[HOSTS=]FILE")
          ->allow_extra_args(false);
  CLI::Option* const preset =
      command.add_option("--preset", job.preset, "Plan for a system from the catalogue")
          ->type_name("NAME")
          ->excludes(from);
  command.add_option("--hosts", job.hosts, "How many hosts the preset has (as many as the ranks fill)")
      ->needs(preset);
  command.add_option("--network", job.network, "The preset's network")
      ->check(CLI::IsMember({"infiniband", "ethernet"}))
      ->needs(preset);
  command.add_option("--ranks", job.ranks, "Ranks in the job (one a GPU; without GPUs, one a core)")
      ->check(ranks);
  command.add_option("--ranks-per-host", job.ranks_per_host, "Ranks that fill a host")->check(ranks);
  command
      .add_option("--shared-cores", job.shared_cores, "Cores that the ranks share, if they outnumber them")
      ->check(ranks);
  command.add_flag("--round-robin", job.round_robin, "Deal the ranks to the hosts in turn");
  command.add_option("--device", job.device, "Where the buffers are (cuda if there are GPUs)")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  command.add_option("--algorithm", job.algorithm, "Force a candidate, as WEFT_ALGORITHM does")
      ->type_name("NAME");
  command.add_flag("--reproducible", job.reproducible,
                   "Plan in reproducible mode, as WEFT_REPRODUCIBLE=1 does");
  command.add_flag("--no-nccl", job.no_nccl, "Plan for a job without NCCL");
  command.add_flag("--gpu-direct", job.gpu_direct, "Plan for a job whose UCX can move GPU memory");
  command.add_flag("--no-peer-access", job.no_peer_access,
                   "Plan for GPUs that cannot map each other's memory");
  command.add_option("--tuning", job.tuning, "Follow this table and not a saved one, or off (WEFT_TUNING)")
      ->type_name("FILE");
}

}  // namespace

Action define_plan(CLI::App& command) {
  const auto options = std::make_shared<PlanOptions>();
  command.option_defaults()->always_capture_default();
  command.add_option("collective", options->collective, std::string(kCollectiveChoices) + "; or moe")
      ->required();
  CLI::Option* const bytes =
      command.add_option("--bytes", options->bytes, "Size of the whole buffer; without it, a sweep of sizes")
          ->type_name("SIZE");
  command.add_option("-d,--datatype", options->type, "Element type");
  command.add_option("-o,--op", options->op, "Operator");
  command.add_option("--wire", options->wire, "Format for the network: plain, bfloat16 or int8");
  add_job_options(command, options->job);
  command.add_flag("--simulate", options->simulate, "Also time host schedules in the step-level simulator")
      ->needs(bytes);
  command.add_option("--format", options->format, "How to print")->check(CLI::IsMember({"text", "json"}));
  command.footer("Without --from or --preset it plans for this host or, under a launcher, the job's hosts.");
  options->moe.add_to(command);
  return [options, &command] {
    const bool is_moe = options->collective == kMoeName;
    MoeOptions::check(command, options->collective,
                      {"--bytes", "--op", "--algorithm", "--simulate", "--wire"});
    if (is_moe && command.count("--datatype") == 0) options->type.clear();
    return is_moe ? plan_moe(*options) : run_plan(*options);
  };
}

}  // namespace weft::tools
