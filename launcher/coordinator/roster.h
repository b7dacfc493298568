#pragma once

#include <functional>
#include <map>
#include <set>

#include "launcher/messages.h"

namespace weft::launcher {

// Which agent speaks for which process.
class Roster {
 public:
  using Send = std::function<void(int agent, const Downward& message)>;

  explicit Roster(Send send) : send_(std::move(send)) {}

  void assign(int process, int agent) {
    if (has_agent(process)) processes_of_[agent_of(process)].erase(process);
    agent_of_[process] = agent;
    processes_of_[agent].insert(process);
  }
  bool has_agent(int process) const { return agent_of_.contains(process); }
  // -1 without one.
  int agent_of(int process) const { return has_agent(process) ? agent_of_.at(process) : -1; }

  // Returns its processes.
  std::vector<int> dismiss(int agent) {
    std::vector<int> processes(processes_of_[agent].begin(), processes_of_[agent].end());
    processes_of_.erase(agent);
    for (const int process : processes) agent_of_.erase(process);
    return processes;
  }

  // One message for each agent.
  void deliver(const std::vector<int>& processes, control::News news) const {
    std::map<int, std::vector<int>> by_agent;
    for (const int process : processes) {
      if (const auto found = agent_of_.find(process); found != agent_of_.end())
        by_agent[found->second].push_back(process);
    }
    Downward message = Delivery{.news = std::move(news)};
    for (auto& [agent, recipients] : by_agent) {
      std::get<Delivery>(message).processes = std::move(recipients);
      send_(agent, message);
    }
  }

 private:
  Send send_;
  std::map<int, int> agent_of_;
  std::map<int, std::set<int>> processes_of_;
};

}  // namespace weft::launcher
