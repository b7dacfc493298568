#include "tests/tools/check/simulation.h"

#include "support/text.h"
#include "tools/check/judge/judge.h"
#include "tools/check/passes.h"

namespace weft::testing {

using namespace checking;

// Each host has a rank for each rail.
Simulation::Simulation(const Shape& shape) : shape_(shape) {
  for (int host = 0; host < shape.hosts; ++host) {
    HostSlot& slot = layout.hosts.emplace_back(HostSlot{fmt::format("node{}", host)});
    for (int rail = 0; rail < shape.rails; ++rail) slot.ranks.push_back(host * shape.rails + rail);
    for (int rail = 0; rail < shape.rails; ++rail) slot.nics.push_back({fmt::format("rail{}", rail)});
    std::vector<int> ordinals;
    while (std::ssize(ordinals) < shape.gpus) ordinals.push_back(static_cast<int>(ordinals.size()));
    for (const int gpu : ordinals) {
      slot.gpus.push_back({fmt::format("GPU{}", gpu), "X", slot.ranks[gpu % shape.rails], ordinals, 200, 100,
                           std::vector<double>(shape.gpus, 100), fmt::format("0000:1{}:00.0", gpu)});
    }
  }
  std::map<std::pair<int, int>, int> leaves;
  for (int number = 0; shape.hosts > 1 && number < shape.rails + shape.gpus; ++number) {
    const int gpu = number - shape.rails;
    const int carrier = number % shape.rails;
    Rail rail{.name = gpu < 0 ? fmt::format("rail{}", number) : fmt::format("GPU{}", gpu),
              .from_gpu = gpu >= 0,
              .rdma = true};
    if (rail.from_gpu) rail.carrier = carrier;
    for (int host = 0; host < shape.hosts; ++host) {
      const auto [leaf, is_new] =
          leaves.try_emplace({carrier, leaf_of(host)}, static_cast<int>(leaves.size()));
      if (is_new && shape.leaves_are_known)
        layout.leaves.push_back(fmt::format("leaf{}-{}", leaf_of(host), carrier));
      rail.ends.push_back({layout.hosts[host].ranks[carrier], rail.name,
                           shape.leaves_are_known ? leaf->second : kUnknownLeaf, "", gpu});
    }
    layout.rails.push_back(rail);
  }
  layout.has_nccl = true;
}

Report Simulation::check(const SurveyOptions& options, Seconds duration) {
  Report report{.layout = layout, .standards = standards, .provenance = Provenance::of_this_run()};
  run_passes({options, duration, true}, [&](const std::vector<Task>& tasks) { return run(tasks); }, report);
  return report;
}

// What the task's rank receives.
Flow Simulation::flow_of(const Task& task) const {
  return {task.rail, {task.peer / shape_.rails, task.rank / shape_.rails}};
}

double Simulation::share_alone(const Flow& flow) const {
  const auto limit = [](const auto& limits, const auto& key) {
    return limits.contains(key) ? limits.at(key) : 1.0;
  };
  double share = limit(paths, flow);
  for (const int rail : {flow.rail, flow.rail % shape_.rails})
    share = std::min({share, limit(sending, std::pair(rail, flow.path.from)),
                      limit(receiving, std::pair(rail, flow.path.to))});
  return share;
}

std::vector<Outcome> Simulation::run(const std::vector<Task>& tasks) {
  ++rounds;
  std::map<std::tuple<int, int, bool>, int> crossing;  // by rail, leaf and direction
  for (const Task& task : tasks) {
    const auto [rail, path] = flow_of(task);
    if (task.probe != Probe::stream || task.sends || leaf_of(path.from) == leaf_of(path.to)) continue;
    ++crossing[{rail, leaf_of(path.from), true}];
    ++crossing[{rail, leaf_of(path.to), false}];
  }
  std::vector<Outcome> outcomes;
  for (const Task& task : tasks) {
    Outcome& outcome = outcomes.emplace_back(Outcome{{100, 5}});
    if (task.probe <= Probe::echo || task.probe == Probe::nccl_stream) {
      const Flow flow = flow_of(task);
      double share = share_alone(flow);
      for (const auto& [host, sends] : {std::pair(flow.path.from, true), std::pair(flow.path.to, false)}) {
        const auto uplink = uplinks.find({flow.rail, leaf_of(host)});
        if (uplink != uplinks.end() && leaf_of(flow.path.from) != leaf_of(flow.path.to))
          share = std::min(share, uplink->second / std::max(1, crossing[{flow.rail, leaf_of(host), sends}]));
      }
      if (share == 0) outcome.error = "no answer";
      if (std::bernoulli_distribution(hiccups)(random_)) share /= 2;
      outcome.gbyte_per_s = share * kGbit / 8 * std::uniform_real_distribution(0.95, 1.0)(random_);
      outcome.time_us += static_cast<double>(task.bytes) * 8 / kGbit / 1e3;
    }
    if (task.probe == Probe::health) outcome.text = encoded(health[task.rank / shape_.rails]);
    spoil(task, outcome);
  }
  return outcomes;
}

std::vector<std::string> blamed(const Report& report) {
  std::vector<std::string> lines;
  for (const Finding& finding : report.verdict.findings) {
    std::vector<std::string> words{finding.kind, host_names(report.layout, finding.hosts), finding.device,
                                   finding.direction};
    words.insert(words.end(), finding.absent_hosts.begin(), finding.absent_hosts.end());
    std::erase(words, "");
    lines.push_back(join(words, " "));
  }
  return lines;
}

std::vector<std::string> doubts(const Report& report) {
  std::vector<std::string> lines;
  lines.reserve(report.verdict.doubts.size());
  for (const Doubt& doubt : report.verdict.doubts)
    lines.push_back((doubt.is_stated ? "stated: " : "") + doubt.message);
  return lines;
}

}  // namespace weft::testing
