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
#include "topology/discover/processors.h"

namespace weft::tools {
namespace {

namespace fs = std::filesystem;
using namespace launcher;

constexpr Seconds kAnswerLimit{15};

struct Options {
  std::string job;
  std::string format = "text";
  std::string trace;
  bool list = false;
};

JobRecord ask(const Contact& contact) {
  // A job on one host listens on loopback, where something else may be listening here.
  if (contact.addresses.starts_with("127.") && contact.host != this_host_name()) {
    fail(ErrorCode::system, "it answers only on {}", contact.host);
  }
  const std::unique_ptr<Line> line =
      Line::dial({[&] { return contact; }, Seconds(0), process_settings().tls, /*redials=*/false});
  line->send(Query{});
  for (const Deadline deadline(kAnswerLimit); !deadline.expired();) {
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

JobRecord record_of(const fs::path& job) {
  std::string silence;
  if (const std::optional<Contact> contact = read_contact(job)) {
    try {
      return ask(*contact);
    } catch (const Failure& failure) {
      silence = fmt::format("cannot ask the job's coordinator: {}", failure.what());
    }
  }
  std::optional<JobRecord> record = read_record(job);
  if (!record && !silence.empty()) fail(ErrorCode::system, "{}", silence);
  if (!record)
    fail(ErrorCode::invalid_argument, "there is no job '{}'; --list names them", printable(job.string()));
  if (!silence.empty())
    warn("{}. This record is {:.0f} s old", silence, seconds_of(now_ns() - record->taken_ns).count());
  return *std::move(record);
}

int show(const Options& options) {
  if (options.list) {
    for (const fs::path& job : list_jobs()) {
      fmt::print("{}  {}\n", printable(job.filename().string()), is_running(job) ? "running" : "ended");
    }
    return kExitSuccess;
  }
  const JobRecord record = record_of(choose_job(options.job));
  if (!options.trace.empty()) OutputFile("--trace", options.trace).write(status_trace(record));
  fmt::print("{}", options.format == "json" ? status_json(record) : status_text(record));
  return record.verdicts.empty() && record.state != "failed" ? kExitSuccess : kExitFailure;
}

}  // namespace

Action define_status(CLI::App& command) {
  const auto options = std::make_shared<Options>();
  CLI::Option* job =
      command.add_option("job", options->job, "Its name, directory or record (default: the newest)");
  CLI::Option* format =
      command.add_option("--format", options->format, "How to print")->check(CLI::IsMember({"text", "json"}));
  CLI::Option* trace =
      command.add_option("--trace", options->trace, "Also write the last calls to this file, for Perfetto");
  command.add_flag("--list", options->list, "Name your jobs")->excludes(job, format, trace);
  return [options] { return show(*options); };
}

}  // namespace weft::tools
