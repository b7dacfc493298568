#include "tools/check/passes.h"

#include <unistd.h>

#include "support/log.h"
#include "support/text.h"
#include "tools/check/judge/history.h"
#include "tools/check/judge/judge.h"

namespace weft::checking {
namespace {

constexpr Seconds kSavePeriod{10};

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

// The report has the whole message.
void announce(const Report& report, const Finding& finding) {
  log_line(printable(
      fmt::format("{}: pass {} found {}", utc_time(finding.last_seen), report.passes,
                  join({finding.kind, host_names(report.layout, finding.hosts), finding.device}, " "))));
}

// Returns what is new.
std::vector<Finding> add_pass(Measurements measured, Report& report) {
  Verdict verdict = judge(report.layout, measured, report.standards);
  const std::time_t now = std::time(nullptr);
  for (Doubt& doubt : verdict.doubts) {
    if (!doubt.event.empty()) doubt.message += fmt::format(" (first at {})", utc_time(now));
  }
  Verdict& all = report.verdict;
  std::vector<Finding> findings = all.findings;
  std::vector<Finding> news = add_findings(verdict.findings, now, findings);
  // A pass that was cut short counts only if it adds something.
  if (measured.was_interrupted && report.passes > 1 && news.empty()) {
    --report.passes;
    add_events(verdict.doubts, all.doubts);
    return {};
  }
  all.findings = std::move(findings);
  if (!news.empty() || all.findings.empty()) {
    report.measured = std::move(measured);
    replace_doubts(verdict.doubts, all.doubts);
  } else {
    // Health readings cover the whole burn-in.
    for (auto& [host, health] : measured.health) report.measured.health[host] = std::move(health);
    add_events(verdict.doubts, all.doubts);
  }
  return news;
}

}  // namespace

void run_passes(const PassOptions& options, const RunRound& run_round, Report& report) {
  Progress progress(options.quiet);
  const Deadline burn_in(options.duration);
  Deadline next_save(Seconds(0));
  SurveyOptions how = options.survey;
  how.progress = [&](std::string_view stage, int round, int total) {
    progress.show(report.passes, stage, round, total);
  };
  for (report.passes = 1;; ++report.passes) {
    how.seed = static_cast<unsigned>(report.passes);
    Measurements measured = survey(report.layout, report.standards, how, run_round);
    progress.clear();
    const bool was_interrupted = measured.was_interrupted;
    const std::vector<Finding> news = add_pass(std::move(measured), report);
    report.seconds = burn_in.waited().count();
    report.is_complete = !was_interrupted && burn_in.expired();
    if (was_interrupted || report.is_complete) return;
    for (const Finding& finding : news) announce(report, finding);
    if (news.empty() && !next_save.expired()) continue;
    options.save(report);
    next_save = Deadline(kSavePeriod);
  }
}

}  // namespace weft::checking
