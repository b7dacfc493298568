#include "tools/check/survey/flows.h"

#include <set>

namespace weft::checking {
namespace {

// The first end's account, or else the second's.
const std::string& error_of(const Outcome& first, const Outcome& second) {
  return first.error.empty() ? second.error : first.error;
}

// The network is the limit only while both ends wait for it. If their shares add up to nearly all of the
// time, they may only have waited for each other.
double cpu_share_of(const Measured& sender, const Measured& receiver) {
  constexpr double kMostOccupied = 0.8;
  const double lost = sender.cpu_share + receiver.cpu_share;
  return lost + sender.work_share + receiver.work_share >= kMostOccupied ? 1 : lost;
}

}  // namespace

void add_reading(Readings& readings, Path path, const Measured& measured) {
  const double gbit_per_s = 8 * measured.gbyte_per_s;
  const double ceiling = 8 * ceiling_of(measured);
  const double least_latency_us = measured.time_us - measured.cpu_delay_us;
  Reading& reading = readings[path];
  if (reading.first_gbit_per_s == 0) {
    reading = {gbit_per_s, gbit_per_s, measured.time_us, ceiling, least_latency_us, measured.wrong_bytes};
    return;
  }
  const bool is_first_retest = reading.retests++ == 0;
  reading.gbit_per_s = is_first_retest ? gbit_per_s : std::max(reading.gbit_per_s, gbit_per_s);
  // The second lowest, since a thread does not see everything that holds it up.
  const double second = std::max(reading.lowest_ceiling, ceiling);
  reading.lowest_ceiling = is_first_retest ? ceiling : std::min(reading.lowest_ceiling, ceiling);
  reading.ceiling_gbit_per_s = std::max(
      reading.gbit_per_s, reading.retests > 2 ? std::min(reading.ceiling_gbit_per_s, second) : second);
  reading.latency_us = std::min(reading.latency_us, measured.time_us);
  reading.least_latency_us = std::min(reading.least_latency_us, least_latency_us);
  reading.wrong_bytes += measured.wrong_bytes;
}

bool Flows::is_open(const Flow& flow) const {
  const Rail& rail = survey_.layout.rails[flow.rail];
  const auto is_there = [&](int host) { return survey_.is_present(host) && rail.ends[host].rank >= 0; };
  const auto is_dead = [&](int on) {
    const auto known = survey_.measured.rails[on].pairs.find(flow.path);
    return known != survey_.measured.rails[on].pairs.end() && !known->second.error.empty();
  };
  return is_there(flow.path.from) && is_there(flow.path.to) && !is_dead(flow.rail) &&
         !(rail.carrier && is_dead(*rail.carrier));
}

std::vector<Task> Flows::tasks_for(const std::vector<Flow>& flows, Probe probe, double seconds,
                                   bool pings) const {
  std::vector<Task> tasks;
  for (const Flow& flow : flows) {
    const Rail& rail = survey_.layout.rails[flow.rail];
    for (const Path ends : {flow.path, flow.path.reversed()}) {
      Task& task = tasks.emplace_back(Task{probe, rail.ends[ends.from].rank, flow.rail,
                                           rail.ends[ends.to].rank, ends == flow.path, seconds, pings});
      if (!rail.from_gpu) continue;
      task.gpu = rail.ends[ends.from].gpu;
      task.place = task.sends ? 0 : 1;
      task.places = 2;
    }
  }
  return tasks;
}

void Flows::note_dead(const Flow& flow, const std::string& error, bool drops_large) {
  for (const Path path : {flow.path, flow.path.reversed()}) {
    Reading& reading = pairs_of(flow)[path];
    reading.retests = reading.error.empty() ? 0 : reading.retests + 1;
    reading.gbit_per_s = reading.ceiling_gbit_per_s = 0;
    reading.drops_large |= drops_large;
    reading.error = error;
  }
}

void Flows::greet(const std::vector<Flow>& flows) {
  std::set<Flow> pairs;
  for (const Flow& flow : flows) pairs.insert({flow.rail, std::min(flow.path, flow.path.reversed())});
  std::vector<Flow> tried;
  for (const Flow& flow : pairs) {
    const std::vector<Rail::End>& ends = survey_.layout.rails[flow.rail].ends;
    const std::string& fault = ends[ends[flow.path.from].fault.empty() ? flow.path.to : flow.path.from].fault;
    if (!survey_.is_present(flow.path.from) || !survey_.is_present(flow.path.to)) continue;
    fault.empty() ? tried.push_back(flow) : note_dead(flow, fault);
  }
  const std::vector<Outcome> outcomes = survey_.run(tasks_for(tried, Probe::greet, 0));
  for (size_t index = 0; index < tried.size(); ++index) {
    const Flow& flow = tried[index];
    if (const std::string& error = error_of(outcomes[2 * index], outcomes[2 * index + 1]); !error.empty()) {
      note_dead(flow, error);
      continue;
    }
    if (!survey_.is_present(flow.path.from) || !survey_.is_present(flow.path.to)) continue;
    for (const Path path : {flow.path, flow.path.reversed()}) {
      // One that has come back keeps its rate of 0, and so is measured again.
      if (is_open({flow.rail, path}) || pairs_of(flow)[path].drops_large) continue;
      pairs_of(flow)[path] = {};
      survey_.measured.rails[flow.rail].outages.insert(path);
    }
  }
}

void Flows::stream(const std::vector<Flow>& flows, double seconds) {
  const bool from_gpu = !flows.empty() && survey_.layout.rails[flows.front().rail].from_gpu;
  const std::vector<Outcome> outcomes =
      from_gpu ? run_with_nccl(survey_, tasks_for(flows, Probe::nccl_stream, seconds), 2)
               : survey_.run(tasks_for(flows, Probe::stream, seconds, true));
  for (size_t index = 0; index < flows.size(); ++index) {
    const Flow& flow = flows[index];
    const Outcome& sender = outcomes[2 * index];
    Outcome receiver = outcomes[2 * index + 1];
    const std::string& error = from_gpu || sender.lost ? error_of(sender, receiver) : receiver.error;
    if (!error.empty()) {
      // A sender that had no core sends nothing either.
      note_dead(flow, error, receiver.drops_large && !sender.lost && sender.cpu_share < 0.5);
      continue;
    }
    for (const Path path : {flow.path, flow.path.reversed()}) {
      if (const auto known = pairs_of(flow).find(path);
          known != pairs_of(flow).end() && !known->second.error.empty())
        pairs_of(flow).erase(known);
    }
    receiver.cpu_share = cpu_share_of(sender, receiver);
    add_reading(pairs_of(flow), flow.path, receiver);
    if (from_gpu) add_reading(pairs_of(flow), flow.path.reversed(), sender);
  }
}

std::map<Flow, Measured> Flows::load(std::vector<Flow> flows, double seconds) {
  std::erase_if(flows, [&](const Flow& flow) { return !is_open(flow); });
  const std::vector<Outcome> outcomes = survey_.run(tasks_for(flows, Probe::stream, seconds));
  std::map<Flow, Measured> rates;
  for (size_t index = 0; index < flows.size(); ++index) {
    const Outcome& receiver = outcomes[2 * index + 1];
    if (receiver.error.empty())
      rates[flows[index]] = {.gbyte_per_s = receiver.gbyte_per_s,
                             .cpu_share = cpu_share_of(outcomes[2 * index], receiver)};
    if (receiver.wrong_bytes == 0) continue;
    // Some links spoil data only under load.
    Readings& pairs = pairs_of(flows[index]);
    if (!pairs.contains(flows[index].path))
      add_reading(pairs, flows[index].path, Measured{.gbyte_per_s = receiver.gbyte_per_s, .cpu_share = 1});
    pairs[flows[index].path].wrong_bytes += receiver.wrong_bytes;
  }
  return rates;
}

void Flows::echo(const std::vector<Flow>& flows, uint64_t bytes) {
  std::vector<Task> tasks = tasks_for(flows, Probe::echo, 0, true);
  for (Task& task : tasks) task.bytes = bytes;
  const std::vector<Outcome> outcomes = survey_.run(tasks);
  for (size_t index = 0; index < flows.size(); ++index) {
    const Outcome& receiver = outcomes[2 * index + 1];
    pairs_of(flows[index]).at(flows[index].path).wrong_bytes +=
        receiver.wrong_bytes + outcomes[2 * index].wrong_bytes;
    if (receiver.error.empty())
      survey_.measured.rails[flows[index].rail].curve.push_back({bytes, receiver.time_us});
  }
}

}  // namespace weft::checking
