#include <nlohmann/json.hpp>

#include <array>

#include "launcher/verdict/lateness.h"
#include "launcher/verdict/naming.h"
#include "tools/status/report.h"

namespace weft::tools {
namespace {

using namespace launcher;
using Json = nlohmann::json;

std::string dumped(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json to_json(const std::vector<Judgement>& judgements) {
  Json list = Json::array();
  for (const Judgement& each : judgements)
    list.push_back({{"cause", each.cause}, {"ranks", each.processes}, {"message", each.text}});
  return list;
}

Json to_json(const Progress& progress) {
  return {{"entered", progress.entered},
          {"started", progress.started},
          {"completed", progress.completed},
          {"waited_s", seconds_of(progress.waited_ns).count()}};
}

Json to_json(const JobView& job, const Member& member) {
  constexpr std::array kConditions{"running", "stopped", "ended", "unreachable", "silent"};
  const Process& process = job.process_of(member);
  return {{"rank", member.rank},
          {"job_rank", process.id},
          {"host", process.host},
          {"pid", process.pid},
          {"gpu", member.gpu.empty() ? Json() : Json(member.gpu)},
          {"condition", kConditions.at(static_cast<size_t>(process.condition))},
          {"position", describe_position(process, member)},
          {"host_calls", to_json(member.host)},
          {"cuda_calls", to_json(member.cuda)}};
}

// A call that has no end is a mark on the track if it was only enqueued, and else lasts until the rank was
// last seen.
Json trace_event(const JobRecord& record, const Process& process, const Call& call, int track) {
  const auto microseconds = [](int64_t ns) { return static_cast<double>(ns) / 1e3; };
  Json event{{"name", call.what},
             {"cat", name_of(call.side)},
             {"pid", process.id},
             {"tid", track},
             {"ts", microseconds(call.entered_ns - record.started_ns)},
             {"args", {{"call", call.sequence}}}};
  if (call.peer >= 0) event["args"]["peer"] = call.peer;
  event["ph"] = call.side == Side::cuda ? "i" : "X";
  if (call.side == Side::cuda) return event;
  event["dur"] = microseconds(
      std::max<int64_t>(0, (call.completed_ns ? call.completed_ns : process.seen_ns) - call.entered_ns));
  event["args"]["completed"] = call.completed_ns != 0;
  return event;
}

}  // namespace

std::string status_json(const JobRecord& record) {
  const JobView job(record);
  Json communicators = Json::array();
  for (const auto& [id, group] : job.groups) {
    Json entry{{"id", fmt::format("{:016x}", id)},
               {"name", group.name},
               {"size", group.size},
               {"ranks", Json::array()},
               {"late", Json::array()}};
    for (const auto& [rank, member] : group.members) entry["ranks"].push_back(to_json(job, member));
    for (const Lateness& late : find_late_ranks(group)) {
      entry["late"].push_back(
          {{"rank", late.rank}, {"usual_ms", 1e3 * late.usual.count()}, {"calls", late.calls}});
    }
    communicators.push_back(std::move(entry));
  }
  return dumped({{"format", "weft-status"},
                 {"version", 1},
                 {"job", record.id},
                 {"command", record.command},
                 {"state", record.state},
                 {"verdicts", to_json(record.verdicts)},
                 {"waits", to_json(record.waits)},
                 {"communicators", communicators}},
                2);
}

std::string status_trace(const JobRecord& record) {
  const JobView job(record);
  Json events = Json::array();
  const auto name = [&](const char* kind, int process, int track, const std::string& text) {
    events.push_back(
        {{"name", kind}, {"ph", "M"}, {"pid", process}, {"tid", track}, {"args", {{"name", text}}}});
  };
  for (const auto& [id, process] : job.processes)
    name("process_name", id, 0, fmt::format("rank {} on {}", id, process.host));
  int tracks = 0;
  for (const Member& member : record.members) {
    std::map<Side, int> track_of;
    for (const Call& call : member.calls) {
      const auto [track, is_new] = track_of.try_emplace(call.side, tracks + 1);
      if (is_new) {
        name("thread_name", member.process, ++tracks,
             fmt::format("{}, {}", describe_communicator(job, member.communicator), name_of(call.side)));
      }
      events.push_back(trace_event(record, job.process_of(member), call, track->second));
    }
  }
  return dumped({{"traceEvents", events}}, -1);
}

}  // namespace weft::tools
