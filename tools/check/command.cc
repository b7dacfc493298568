// `weft check`: its options, and the delivery of its report.
#include "tools/command.h"

#include <CLI/CLI.hpp>

#include "support/log.h"
#include "support/text.h"
#include "tools/check/find_layout.h"
#include "tools/check/interrupt.h"
#include "tools/check/job.h"
#include "tools/check/judge/health.h"
#include "tools/check/judge/inventory.h"
#include "tools/check/judge/judge.h"
#include "tools/check/passes.h"
#include "tools/number_option.h"
#include "tools/output_file.h"
#include "topology/host_list.h"
#include "topology/read/read.h"

namespace weft::checking {
namespace {

using tools::kExitFailure;
using tools::kExitSuccess;

constexpr size_t kMaxSavedRunBytes = 512 * kMiB;

struct Options {
  double budget = 300;
  double duration = 0;
  bool all_pairs = false;
  int streams = 0;
  bool no_gpus = false;
  bool no_switches = false;
  bool strict = false;
  bool gate = false;
  double tolerance_percent = 10;
  bool quiet = false;
  std::optional<double> expected;
  std::vector<std::string> topology_files;
  std::optional<std::string> baseline;
  std::string format = "text";
  std::optional<std::string> save;
  std::optional<std::string> html;
  std::optional<std::string> hostfile;
};

// What rank 0 reads, and makes sure that it can write, before anything is measured.
struct Files {
  Standards standards;
  std::optional<Inventory> described;
  std::vector<std::pair<tools::OutputFile, std::string (*)(const Report&)>> outputs;

  void open(const Options& options) {
    standards.gbit_per_s = options.expected;
    standards.tolerance = options.tolerance_percent / 100;
    if (options.baseline) {
      in_context("--baseline " + *options.baseline,
                 [&] { read_saved_run(read_text_file(*options.baseline, kMaxSavedRunBytes), standards); });
    }
    if (!options.topology_files.empty()) described = read_topology(options.topology_files).inventory();
    if (options.save) outputs.push_back({{"--save", *options.save}, to_json});
    if (options.html) outputs.push_back({{"--html", *options.html}, to_html});
    if (options.hostfile) outputs.push_back({{"--write-hostfile", *options.hostfile}, to_hostfile});
  }

  // An unfinished report. A failure must not end the burn-in, and a pipe takes only the final one.
  void save(const Report& report) const {
    for (const auto& [file, render] : outputs) {
      try {
        if (file.can_be_replaced()) file.write(render(report));
      } catch (...) {
        warn_once(current_failure().what());
      }
    }
  }
};

// A file may describe more hosts than the job has.
void add_topology(Topology topology, Report& report) {
  std::set<std::string> names;
  for (const HostSlot& host : report.layout.hosts)
    names.insert(topology.host(find_host(topology, host.name).value_or(0)).name);
  report.warnings = find_warnings(topology);
  std::erase_if(report.warnings, [&](const Warning& warning) {
    return !warning.hosts.empty() &&
           std::ranges::none_of(warning.hosts, [&](const auto& name) { return names.contains(name); });
  });
  report.notes.insert(report.notes.end(), topology.inventory().notes.begin(),
                      topology.inventory().notes.end());
  report.topology = std::move(topology);
}

// With what is said once, however many passes there were.
Report annotated(Report report) {
  std::ranges::move(find_health_warnings(report.layout, report.measured),
                    std::back_inserter(report.warnings));
  std::vector<int> hidden;
  for (const auto& [host, health] : report.measured.health) {
    if (health.pci.is_acs_hidden) hidden.push_back(host);
  }
  if (!hidden.empty())
    report.notes.push_back(host_names(report.layout, hidden) + ": ACS is unknown: only root can read it");
  const std::vector<std::string> absent = absent_hosts(report.layout, report.standards);
  if (!absent.empty() && report.layout.hosts.size() < report.standards.saved_hosts.size())
    report.notes.push_back("this job is smaller than the saved run, and leaves out " +
                           brief_host_list(absent));
  if (report.standards.gbit_per_s && report.layout.host_count() == 1)
    report.notes.emplace_back(
        "one host cannot measure its NICs, so only their ports' rates were held to --expect");
  return report;
}

int status_of(const Options& options, const Report& report) {
  const std::vector<Doubt>& doubts = report.verdict.doubts;
  if (!report.verdict.findings.empty()) return kExitFailure;
  if (!report.is_complete) return 128 + interrupt_signal();
  const bool fails = (options.strict && !(report.warnings.empty() && doubts.empty())) ||
                     (options.gate && std::ranges::any_of(doubts, &Doubt::is_stated));
  return fails ? kExitFailure : kExitSuccess;
}

int deliver(const Options& options, const Files& files, const Report& report) {
  // A cancelled job's standard output may be gone, and a full disk must not cost what is printed.
  if (!report.is_complete) files.save(report);
  // Before the output, because Open MPI 5 tears a line of stdout when stderr follows it.
  if (options.format == "csv") fmt::print(stderr, "{}\n{}", report.provenance.line(), verdict_text(report));
  fmt::print("{}", options.format == "json"  ? to_json(report)
                   : options.format == "csv" ? to_csv(report)
                                             : to_text(report));
  if (std::fflush(stdout) != 0) fail_errno("write the output");
  for (const auto& [file, render] : files.outputs) file.write(render(report));
  return status_of(options, report);
}

// Only rank 0's status tells of a fault. Launchers end a job at its first failed rank, report or no report.
int run_check(const Options& options) {
  const Provenance provenance = Provenance::of_this_run();
  const std::unique_ptr<Bootstrap> bootstrap = launcher_bootstrap(process_settings());
  Files files;
  std::optional<Job> job;
  try {
    if (!from_rank_zero(*bootstrap, [&] { return files.open(options), ""; })) return kExitSuccess;
    job.emplace(*bootstrap,
                JobOptions{!options.no_switches, !options.no_gpus, options.streams, files.described});
    catch_interrupts(bootstrap->rank() == 0);
    if (bootstrap->rank() != 0) {
      job->crew().serve(process_settings().timeout + Seconds(options.budget));
      return kExitSuccess;
    }
  } catch (const Failure& failure) {
    if (failure.code() != ErrorCode::timeout && failure.code() != ErrorCode::peer_lost) throw;
    if (bootstrap->rank() != 0) {
      warn("rank {}: {}", bootstrap->rank(), failure.what());
      return kExitSuccess;
    }
    Finding finding{.kind = "no-start", .message = failure.what()};
    finding.first_seen = finding.last_seen = std::time(nullptr);
    if (failure.culprit() != kNoCulprit) finding.ranks = {failure.culprit()};
    return deliver(options, files, {.verdict = {{finding}}, .provenance = provenance});
  }
  Report report{
      .layout = job->layout, .standards = files.standards, .notes = job->notes, .provenance = provenance};
  if (job->topology) add_topology(std::move(*job->topology), report);
  const PassOptions how{.survey = {.budget = Seconds(options.budget),
                                   .all_pairs = options.all_pairs,
                                   .is_interrupted = [] { return interrupt_signal() != 0; }},
                        .duration = Seconds(options.duration),
                        .quiet = options.quiet,
                        .save = [&](const Report& so_far) { files.save(annotated(so_far)); }};
  run_passes(how, [&](const std::vector<Task>& tasks) { return job->crew().run(tasks); }, report);
  report = annotated(std::move(report));
  // A launcher that cancels a job may kill its ranks as soon as one of them has left.
  if (report.is_complete) job->crew().dismiss();
  const int status = deliver(options, files, report);
  if (!report.is_complete) job->crew().dismiss();
  return status;
}

}  // namespace
}  // namespace weft::checking

namespace weft::tools {

Action define_check(CLI::App& command) {
  const auto options = std::make_shared<checking::Options>();
  const auto add_time = [&](const char* name, double& seconds, const char* meaning) {
    command.add_option(name, seconds, meaning)
        ->transform(CLI::AsNumberWithUnit(std::map<std::string, double>{{"s", 1}, {"m", 60}, {"h", 3600}})
                        .description(""))
        ->check(number_between(0.1, 1e7))
        ->type_name("TIME");
  };
  add_time("--budget", options->budget, "Start no round of a pass after this: 90, 90s, 5m or 2h (5m)");
  add_time("--duration", options->duration, "Burn in: repeat the check for this long");
  command.add_flag("--all-pairs", options->all_pairs, "Measure every pair, also among more than 32 hosts");
  command.add_option("--streams", options->streams, "Threads for each NIC (by its rate)")
      ->check(CLI::Range(1, 64));
  command.add_flag("--no-gpus", options->no_gpus, "Leave out the GPUs");
  command.add_flag("--no-switches", options->no_switches, "Do not sweep InfiniBand or ask lldpd");
  command
      .add_option("--topology", options->topology_files,
                  "Learn the switches from what `weft topo --from` reads")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command.add_option("--expect", options->expected, "What each NIC should carry")
      ->type_name("GBIT/S")
      ->check(number_between(1e-3, 1e5));
  command
      .add_option("--baseline", options->baseline,
                  "Hold the hosts, devices and rates to those of a saved run")
      ->type_name("FILE");
  command
      .add_option("--tolerance", options->tolerance_percent,
                  "How far below --expect or --baseline a rate may be (10)")
      ->type_name("PERCENT")
      ->transform(
          [](const std::string& text) { return text.substr(0, text.size() - size_t{text.ends_with('%')}); })
      ->check(number_between(0, 50));
  command.add_flag("--gate", options->gate, "Exit with 1 also for a doubt about --expect or --baseline");
  command.add_flag("--strict", options->strict, "Exit with 1 also for any doubt or warning");
  command.add_option("--format", options->format, "What to print")
      ->check(CLI::IsMember({"text", "json", "csv"}))
      ->capture_default_str();
  command.add_option("--save", options->save, "Also write the JSON to this file")->type_name("FILE");
  command.add_option("--html", options->html, "Write a page with the findings and charts")->type_name("FILE");
  command.add_option("--write-hostfile", options->hostfile, "Write the hosts that no finding names")
      ->type_name("FILE");
  command.add_flag("-q,--quiet", options->quiet, "Show no progress");
  command.footer(
      "Run it under any launcher, with a rank for each host or for each GPU. It exits with 1 if it finds a "
      "fault.");
  return [options] { return checking::run_check(*options); };
}

}  // namespace weft::tools
