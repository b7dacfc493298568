// `weft plan`: its options.
#include "tools/command.h"

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "control/settings.h"
#include "support/log.h"
#include "support/text.h"
#include "tools/bench/traffic.h"
#include "tools/collective_names.h"
#include "tools/plan/job.h"
#include "tools/plan/report.h"

namespace weft::tools {
namespace {

struct PlanOptions {
  std::string collective;
  std::optional<std::string> bytes;
  std::optional<std::string> step;
  CallOptions call;
  std::optional<std::string> mesh;
  std::optional<std::string> over;
  bool simulate = false;
  std::string format = "text";
  JobOptions job;
  MoeOptions moe;

  std::vector<std::string> versus_sources;
  std::optional<std::string> versus_preset;
  std::optional<std::string> versus_network;
  bool compares() const { return versus_preset || !versus_sources.empty(); }
};

using Reporter = std::function<nlohmann::ordered_json(const Job&)>;

// All that is typed is checked here, before a topology is loaded.
Reporter reporter_for(const PlanOptions& options) {
  const Mesh& mesh = options.job.mesh;
  std::optional<std::string> over;
  if (options.over) over = in_context("--over", [&] { return mesh.group_name(*options.over); });
  if (options.step) {
    // A bad default is not the fault of a line, and some calls never read it.
    make_call(CollectiveKind::barrier, options.call);
    make_call(CollectiveKind::all_reduce, {.wire = options.call.wire});
    return [calls = read_step(*options.step, mesh, options.call, over)](const Job& job) {
      return report_step(job, calls);
    };
  }
  if (!over)
    over = mesh.empty() ? kWorld : in_context("--mesh needs --over", [&] { return mesh.group_name(""); });
  if (options.collective == kMoeName) {
    return [&options, over](const Job& job) {
      const Groups groups(job, *over);
      return report_moe(groups, options.moe.layers(options.call.type, groups.ranks_in_each()));
    };
  }
  const Collective call = make_call(parse_step_collective(options.collective), options.call);
  if (call.kind == bench::kSendRecv) {
    // It has no candidates to list, so it is shown as a step of one call.
    if (!options.bytes || options.simulate)
      fail(ErrorCode::invalid_argument, "send-recv needs --bytes, and cannot be simulated");
    return [calls = std::array{StepCall{.call = call, .bytes = parse_bytes(*options.bytes), .over = *over}}](
               const Job& job) { return report_step(job, calls); };
  }
  if (!options.bytes && call.kind != CollectiveKind::barrier)
    return [call, over](const Job& job) { return report_sweep(Groups(job, *over), call); };

  return [&options, call, over, bytes = parse_bytes(options.bytes.value_or("0"))](const Job& job) {
    const Groups groups(job, *over);
    nlohmann::ordered_json report =
        report_call(groups, with_bytes(call, bytes, groups.ranks_in_each()), options.simulate);
    const std::string forced = job.options.algorithm.value_or(process_settings().algorithm);
    if (!forced.empty() && report["chosen"] != forced)
      warn("'{}' is not a candidate for this call, so it holds only for phases that can use it", forced);
    return report;
  };
}

// The same ranks and memory, on as many of the other system's hosts as they fill.
JobOptions versus_job(const PlanOptions& options, const Job& first) {
  JobOptions job = first.options;
  job.sources = options.versus_sources;
  job.preset = options.versus_preset;
  job.network = options.versus_network.value_or(job.network);
  job.hosts.reset();
  job.ranks = first.ranks();
  job.avoids_sharing_gpus = first.memory == MemoryKind::gpu && !first.shares_gpus();
  job.device = first.memory == MemoryKind::gpu ? "cuda" : "cpu";
  return job;
}

int run_plan(PlanOptions& options) {
  if (options.mesh) options.job.mesh = in_context("--mesh", [&] { return Mesh(*options.mesh); });
  options.job.has_several_shapes = options.mesh || options.compares();
  const Reporter report_on = reporter_for(options);
  const std::optional<Job> job = load_job(options.job);
  if (!job) return kExitSuccess;
  nlohmann::ordered_json report = report_on(*job);
  if (options.compares()) {
    report = report_comparison(report, in_context("the second system", [&] {
                                 return report_on(*load_job(versus_job(options, *job)));
                               }));
  }
  fmt::print("{}", options.format == "json" ? report.dump(2) + '\n' : report_as_text(report));
  return kExitSuccess;
}

void add_versus_options(CLI::App& command, PlanOptions& options) {
  CLI::Option* const from =
      command
          .add_option("--versus-from", options.versus_sources, "Compare with the same job on this topology")
          ->type_name("[HOSTS=]FILE")
          ->allow_extra_args(false);
  CLI::Option* const preset =
      command
          .add_option("--versus-preset", options.versus_preset, "Compare with the same job on this preset")
          ->type_name("NAME")
          ->excludes(from);
  command.add_option("--versus-network", options.versus_network, "That preset's network (as --network)")
      ->check(CLI::IsMember({"infiniband", "ethernet"}))
      ->needs(preset);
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
  CLI::Option* const collective = command.add_option(
      "collective", options->collective, std::string(kCollectiveChoices) + "; or send-recv or moe");
  CLI::Option* const bytes =
      command.add_option("--bytes", options->bytes, "Size of the whole buffer; without it, a sweep of sizes")
          ->type_name("SIZE");
  command
      .add_option("--step", options->step,
                  "Total the calls of a CSV file with the columns collective, bytes, group and count")
      ->type_name("FILE")
      ->excludes(collective, bytes);
  CLI::Option* const mesh =
      command.add_option("--mesh", options->mesh, "The job's dimensions, with the innermost last")
          ->type_name("NAME=SIZE,...");
  command.add_option("--over", options->over, "The dimensions along which the groups lie")
      ->type_name("NAME,...")
      ->needs(mesh);
  command.add_option("-d,--datatype", options->call.type, "Element type");
  command.add_option("-o,--op", options->call.op, "Operator");
  command.add_option("--wire", options->call.wire, "Format for the network: plain, bfloat16 or int8");
  add_job_options(command, options->job);
  add_versus_options(command, *options);
  command.add_flag("--simulate", options->simulate, "Also time host schedules in the step-level simulator")
      ->needs(bytes);
  command.add_option("--format", options->format, "How to print")->check(CLI::IsMember({"text", "json"}));
  command.footer("Without --from or --preset it plans for this host or, under a launcher, the job's hosts.");
  options->moe.add_to(command);
  return [options, &command] {
    if (options->collective.empty() && !options->step)
      fail(ErrorCode::invalid_argument,
           "name a collective, such as all-reduce, or a file of calls with --step");
    MoeOptions::check(command, options->collective,
                      {"--bytes", "--op", "--algorithm", "--simulate", "--wire"});
    if (options->collective == kMoeName && command.count("--datatype") == 0) options->call.type.clear();
    return run_plan(*options);
  };
}

}  // namespace weft::tools
