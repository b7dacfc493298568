// `weft check`: its options, and rank 0's passes.
#include "tools/command.h"

#include <CLI/CLI.hpp>
#include <unistd.h>

#include "support/log.h"
#include "support/text.h"
#include "tools/check/find_layout.h"
#include "tools/check/job.h"
#include "tools/check/judge/judge.h"
#include "tools/check/report/report.h"
#include "tools/check/survey/survey.h"
#include "tools/number_option.h"
#include "tools/output_file.h"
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
    if (options.baseline) {
      in_context("--baseline " + *options.baseline,
                 [&] { read_saved_run(read_text_file(*options.baseline, kMaxSavedRunBytes), standards); });
    }
    if (!options.topology_files.empty()) described = read_topology(options.topology_files).inventory();
    if (options.save) outputs.push_back({{"--save", *options.save}, to_json});
    if (options.html) outputs.push_back({{"--html", *options.html}, to_html});
    if (options.hostfile) outputs.push_back({{"--write-hostfile", *options.hostfile}, to_hostfile});
  }
};

// On a terminal, one line that changes; in a log, a line for each stage of the first pass.
class Progress {
 public:
  explicit Progress(bool quiet) : quiet_(quiet) {}

  void show(int pass, std::string_view stage, int round, int total) {
    const bool is_new = std::exchange(stage_, stage) != stage;
    if (quiet_ || (!is_terminal_ && (!is_new || pass > 1))) return;
    if (!is_terminal_)
      return log_line(
          fmt::format("checking: {}{}", stage, total > 1 ? fmt::format(", {} rounds", total) : ""));
    fmt::print(stderr, "\r\033[Kweft: {}{}{}", pass > 1 ? fmt::format("pass {}: ", pass) : "", stage,
               total > 1 ? fmt::format(", round {} of {}", round, total) : "");
  }
  void clear() const {
    if (is_terminal_ && !quiet_) fmt::print(stderr, "\r\033[K");
  }

 private:
  bool quiet_;
  bool is_terminal_ = ::isatty(STDERR_FILENO) != 0;
  std::string stage_;
};

// Returns whether the pass found anything new.
bool add_findings(const Verdict& pass, Verdict& all, bool announce) {
  const auto key = [](const Finding& finding) {
    return std::tie(finding.kind, finding.hosts, finding.device, finding.direction);
  };
  const size_t before = all.findings.size();
  for (const Finding& finding : pass.findings) {
    if (std::ranges::count(all.findings, key(finding), key) > 0) continue;
    all.findings.push_back(finding);
    if (announce) log_line(printable(fmt::format("{}: {}", finding.kind, finding.message)));
  }
  return all.findings.size() > before;
}

void run_passes(const Options& options, Crew& crew, Report& report) {
  Progress progress(options.quiet);
  const Deadline burn_in{Seconds(options.duration)};
  for (report.passes = 1;; ++report.passes) {
    const SurveyOptions how{.budget = Seconds(options.budget),
                            .all_pairs = options.all_pairs,
                            .seed = static_cast<unsigned>(report.passes),
                            .progress = [&](std::string_view stage, int round, int total) {
                              progress.show(report.passes, stage, round, total);
                            }};
    Measurements measured = survey(report.layout, report.standards, how,
                                   [&](const std::vector<Task>& tasks) { return crew.run(tasks); });
    progress.clear();
    Verdict verdict = judge(report.layout, measured, report.standards);
    if (add_findings(verdict, report.verdict, options.duration > 0) || report.verdict.findings.empty()) {
      report.measured = std::move(measured);
      report.verdict.doubts = std::move(verdict.doubts);
    }
    if (burn_in.expired()) break;
  }
  report.seconds = burn_in.waited().count();
}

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

void note_unmatched_baseline(Report& report) {
  std::set<std::string> saved;
  for (const auto& [key, value] : report.standards.saved_figures) saved.insert(key.first);
  std::vector<int> unknown;
  for (int host = 0; host < report.layout.host_count(); ++host) {
    if (!saved.contains(report.layout.hosts[host].name)) unknown.push_back(host);
  }
  if (!unknown.empty())
    report.verdict.doubts.push_back("the saved run has nothing on " + host_names(report.layout, unknown));
}

int deliver(const Options& options, const Files& files, const Report& report) {
  // First, because Open MPI 5 tears a line of stdout when stderr follows it.
  for (const Finding& finding : report.verdict.findings) {
    if (options.format == "csv") log_line(printable(fmt::format("{}: {}", finding.kind, finding.message)));
  }
  fmt::print("{}", options.format == "json"  ? to_json(report)
                   : options.format == "csv" ? to_csv(report)
                                             : to_text(report));
  if (std::fflush(stdout) != 0) fail_errno("write the output");
  for (const auto& [file, render] : files.outputs) file.write(render(report));
  const bool is_in_doubt = !report.warnings.empty() || !report.verdict.doubts.empty();
  return !report.verdict.findings.empty() || (options.strict && is_in_doubt) ? kExitFailure : kExitSuccess;
}

// Only rank 0's status tells of a fault. Launchers end a job at its first failed rank, report or no report.
int run_check(const Options& options) {
  const std::unique_ptr<Bootstrap> bootstrap = launcher_bootstrap(process_settings());
  Files files;
  std::optional<Job> job;
  try {
    if (!from_rank_zero(*bootstrap, [&] { return files.open(options), ""; })) return kExitSuccess;
    job.emplace(*bootstrap,
                JobOptions{!options.no_switches, !options.no_gpus, options.streams, files.described});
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
    if (failure.culprit() != kNoCulprit) finding.ranks = {failure.culprit()};
    return deliver(options, files, {.verdict = {{finding}}});
  }
  Report report{.layout = job->layout, .standards = files.standards, .notes = job->notes};
  run_passes(options, job->crew(), report);
  job->crew().dismiss();
  if (job->topology) add_topology(std::move(*job->topology), report);
  if (options.baseline) note_unmatched_baseline(report);
  return deliver(options, files, report);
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
  command.add_option("--baseline", options->baseline, "Hold each figure to that of a saved run")
      ->type_name("FILE");
  command.add_flag("--strict", options->strict, "Exit with 1 also for a warning or a doubt");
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
