#include <nlohmann/json.hpp>

#include <array>

#include "launcher/verdict/naming.h"
#include "tools/status/overview.h"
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
  const Process& process = job.process_of(member);
  return {{"rank", member.rank},
          {"job_rank", process.id},
          {"host", process.host},
          {"pid", process.pid},
          {"gpu", member.gpu.empty() ? Json() : Json(member.gpu)},
          {"condition", kConditionNames.at(static_cast<size_t>(process.condition))},
          {"times_replaced", process.generation},
          {"stack", process.stack.empty() ? Json() : Json(process.stack)},
          {"position", describe_position(process, member)},
          {"host_calls", to_json(member.host)},
          {"cuda_calls", to_json(member.cuda)}};
}

Json to_json(const Usage& usage) {
  return {{"memory", usage.side == Side::cuda ? "cuda" : "host"},
          {"collective", usage.collective},
          {"algorithm", usage.algorithm},
          {"calls", usage.calls},
          {"bytes", usage.bytes},
          {"time_s", seconds_of(usage.time_ns).count()},
          {"bus_bytes_per_s", usage.bus_rate > 0 ? Json(usage.bus_rate) : Json()}};
}

Json to_json(const NicUsage& nic) {
  return {{"host", nic.host},
          {"name", nic.name},
          {"sent_bytes", nic.sent_bytes},
          {"received_bytes", nic.received_bytes},
          {"sent_bytes_per_s", nic.send_rate},
          {"received_bytes_per_s", nic.receive_rate},
          {"retries", nic.retries},
          {"failovers", nic.failovers}};
}

Json to_json(const SlowLink& link) {
  Json ends = Json::array();
  for (const NicUsage* nic : {link.nic, link.peer}) {
    if (nic != nullptr) ends.push_back({{"host", nic->host}, {"name", nic->name}});
  }
  return {{"nics", ends},
          {"bytes_per_s", link.rate},
          {"proven_bytes_per_s", link.proven_rate},
          {"queueing_share", link.share},
          {"message", describe(link)}};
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
  if (!call.label.empty()) event["args"]["label"] = call.label;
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
  const Overview overview(record);
  const JobView& job = overview.job;
  Json communicators = Json::array();
  for (const GroupUsage& used : overview.groups) {
    const Group& group = job.groups.at(used.id);
    Json entry{{"id", fmt::format("{:016x}", used.id)},
               {"waiting_share", used.waiting ? Json(*used.waiting) : Json()},
               {"usage", Json::array()},
               {"name", group.name},
               {"size", group.size},
               {"ranks", Json::array()},
               {"late", Json::array()}};
    for (const auto& [rank, member] : group.members) entry["ranks"].push_back(to_json(job, member));
    for (const Usage& usage : used.usage) entry["usage"].push_back(to_json(usage));
    for (const Lateness& late : overview.late_ranks) {
      if (late.communicator != used.id) continue;
      entry["late"].push_back({{"rank", late.rank},
                               {"usual_ms", 1e3 * late.usual.count()},
                               {"calls", late.calls},
                               {"cost_share", late.cost}});
    }
    communicators.push_back(std::move(entry));
  }
  Json nics = Json::array();
  for (const NicUsage* nic : overview.nics) nics.push_back(to_json(*nic));
  Json slow_links = Json::array();
  for (const SlowLink& link : overview.slow_links) slow_links.push_back(to_json(link));
  return dumped({{"format", "weft-status"},
                 {"version", 1},
                 {"job", record.id},
                 {"command", record.command},
                 {"state", record.state},
                 {"verdicts", to_json(record.verdicts)},
                 {"waits", to_json(record.waits)},
                 {"communicators", communicators},
                 {"nics", nics},
                 {"slow_links", slow_links}},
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
