#include "tools/command.h"

#include <CLI/CLI.hpp>

#include "control/settings.h"
#include "launcher/job_directory.h"
#include "launcher/wire/streams.h"
#include "support/log.h"
#include "support/socket/local_socket.h"
#include "support/text.h"
#include "tools/output_file.h"
#include "tools/status/report.h"
#include "tools/status/terminal.h"
#include "topology/discover/processors.h"

namespace weft::tools {
namespace {

namespace fs = std::filesystem;
using namespace launcher;

constexpr Seconds kAnswerLimit{15};
constexpr Seconds kWatchPeriod{1};

struct Options {
  std::string job;
  std::string format = "text";
  std::string trace;
  std::string output;
  bool list = false;
  bool watch = false;
};

// It is called while an answer is waited for, and gives that up by returning false.
using Patience = std::function<bool()>;

JobRecord ask(const Contact& contact, const Query& query, const Patience& goes_on) {
  // A job on one host listens on loopback, where something else may be listening here.
  if (contact.addresses.starts_with("127.") && contact.host != this_host_name()) {
    fail(ErrorCode::system, "it answers only on {}", contact.host);
  }
  const std::unique_ptr<Line> line =
      Line::dial({[&] { return contact; }, Seconds(0), process_settings().tls, /*redials=*/false});
  line->send(query);
  for (const Deadline deadline(kAnswerLimit); !deadline.expired() && goes_on();) {
    wait_readable(std::array{line->fd()}, std::chrono::milliseconds(100));
    for (Line::Arrival& arrival : line->take()) {
      if (const auto* hangup = std::get_if<Hangup>(&arrival)) fail(ErrorCode::system, "{}", hangup->reason);
      if (auto* record = std::get_if<JobRecord>(&std::get<Downward>(arrival))) return std::move(*record);
    }
  }
  fail(ErrorCode::timeout, "it has not answered in {:g} s", kAnswerLimit.count());
}

// The newest that is running, or else the newest.
fs::path choose_job(const std::string& given) {
  std::error_code ignored;
  if (!given.empty())
    return fs::exists(jobs_folder() / given, ignored) ? jobs_folder() / given : fs::path(given);
  const std::vector<fs::path> jobs = list_jobs();
  if (jobs.empty())
    fail(ErrorCode::invalid_argument, "no job is running, and none has left records in {}",
         jobs_folder().string());
  const auto running = std::find_if(jobs.rbegin(), jobs.rend(), is_running);
  const fs::path& chosen = running == jobs.rend() ? jobs.back() : *running;
  if (jobs.size() > 1)
    log_line(fmt::format("showing the newest of {} jobs; --list names them all", jobs.size()));
  return chosen;
}

// `remark` says why it is old, if it is.
JobRecord record_of(const fs::path& job, const Query& query, const Patience& goes_on, std::string& remark) {
  std::string silence;
  if (const std::optional<Contact> contact = read_contact(job)) {
    try {
      return ask(*contact, query, goes_on);
    } catch (const Failure& failure) {
      silence = fmt::format("cannot ask the job's coordinator: {}", failure.what());
    }
  }
  std::optional<JobRecord> record = read_record(job);
  if (!record && !silence.empty()) fail(ErrorCode::system, "{}", silence);
  if (!record)
    fail(ErrorCode::invalid_argument, "there is no job '{}'; --list names them", printable(job.string()));
  if (!silence.empty())
    remark = fmt::format("{}. This record is {:.0f} s old", silence,
                         seconds_of(now_ns() - record->taken_ns).count());
  return *std::move(record);
}

// A job that has ended well leaves nothing to list.
std::string state_of(const fs::path& job) {
  if (is_running(job)) return "running";
  try {
    return read_record(job).value_or(JobRecord{.state = "ended"}).state;
  } catch (const Failure&) {
    return "damaged";
  }
}

int watch(const fs::path& job) {
  Terminal terminal;
  std::optional<JobRecord> record;
  std::string remark;
  const auto draw = [&] {
    const auto [rows, columns] = Terminal::size();
    std::vector<std::string> lines =
        record ? status_screen(*record, rows - 1, columns) : std::vector<std::string>();
    lines.resize(rows - 1);
    lines.push_back("q quits" + (remark.empty() ? "" : "; " + printable(remark)));
    Terminal::draw(lines);
  };
  bool goes_on = true;
  const auto attend = [&](std::chrono::milliseconds limit) {
    const Terminal::Event event = terminal.await(limit);
    if (event == Terminal::Event::resized) draw();
    return goes_on &= event != Terminal::Event::quit;
  };
  while (goes_on) {
    const Deadline next(kWatchPeriod);
    try {
      remark.clear();
      record = record_of(job, {}, [&] { return attend({}); }, remark);
    } catch (const Failure& failure) {
      if (!record && goes_on) throw;
      remark = is_running(job) ? failure.what() : "the job has ended, and this was its last state";
    }
    draw();
    // A large job gets as long a rest as it took to answer.
    for (const Deadline rest(std::max(next.waited(), kWatchPeriod - next.waited()));
         goes_on && !rest.expired();)
      attend(std::chrono::milliseconds(50));
  }
  return kExitSuccess;
}

int show(const Options& options) {
  if (options.list) {
    for (const fs::path& job : list_jobs())
      fmt::print("{}  {}\n", printable(job.filename().string()), state_of(job));
    return kExitSuccess;
  }
  const fs::path job = choose_job(options.job);
  if (options.watch) return watch(job);
  std::string remark;
  const JobRecord record = record_of(job, {.all_calls = !options.trace.empty()}, [] { return true; }, remark);
  if (!remark.empty()) warn("{}", remark);
  if (!options.trace.empty()) OutputFile("--trace", options.trace).write(status_trace(record));
  const std::string text = options.format == "json"         ? status_json(record)
                           : options.format == "prometheus" ? status_prometheus(record)
                                                            : status_text(record);
  options.output.empty() ? fmt::print("{}", text) : OutputFile("--output", options.output).write(text);
  return record.verdicts.empty() && record.state != "failed" ? kExitSuccess : kExitFailure;
}

}  // namespace

Action define_status(CLI::App& command) {
  const auto options = std::make_shared<Options>();
  CLI::Option* job =
      command.add_option("job", options->job, "Its name, directory or record (default: the newest)");
  CLI::Option* format = command.add_option("--format", options->format, "How to print")
                            ->check(CLI::IsMember({"text", "json", "prometheus"}));
  CLI::Option* trace =
      command.add_option("--trace", options->trace, "Also write the last calls to this file, for Perfetto");
  CLI::Option* output =
      command.add_option("--output", options->output, "Replace this file in one step, instead of printing");
  CLI::Option* live = command.add_flag("--watch", options->watch, "A live view, with the worst first")
                          ->excludes(format, trace, output);
  command.add_flag("--list", options->list, "Name your jobs, and their states")
      ->excludes(job, format, trace, output, live);
  return [options] { return show(*options); };
}

}  // namespace weft::tools
