#include "collectives/cost/simulator.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <utility>

#include "collectives/schedule/step_streams.h"
#include "support/error.h"

namespace weft {
namespace {

class Simulator {
 public:
  Simulator(StepStreams streams, const Collective& collective, const Grouping& hosts, const HostLinks& links,
            int depth)
      : streams_(std::move(streams)),
        collective_(collective),
        hosts_(hosts),
        links_(links),
        depth_(depth),
        wake_us_(links.shared_cores > 0 ? kWakeUs : 0),
        ranks_(hosts.ranks()),
        cores_free_at_(links.shared_cores) {}

  Simulation run() {
    for (int rank = 0; rank < hosts_.ranks(); ++rank) {
      ranks_[rank].step = streams_(rank);
      post({.from = rank});
    }
    while (!events_.empty()) {
      const Event event = events_.top();
      events_.pop();
      now_ = event.time;
      event.to == kNobody ? resume(event.from) : carry(event);
    }
    if (std::ranges::any_of(ranks_, [](const Rank& rank) { return rank.step != nullptr; }))
      fail(ErrorCode::internal, "the schedule of {} deadlocks", describe(collective_));
    result_.time_us = now_;
    return result_;
  }

 private:
  static constexpr int kNobody = -1;

  // A rank's processor comes free, or a message reaches the next queue on its way.
  struct Event {
    double time = 0;
    uint64_t order = 0;
    int from = 0;
    int to = kNobody;
    int queues_passed = 0;
    double wire_us = 0;
    bool operator<(const Event& other) const {
      return std::pair(time, order) > std::pair(other.time, other.order);
    }
  };
  struct Rank {
    const Step* step = nullptr;
    size_t operands_done = 0;
    bool waiting = false;
  };
  struct Channel {
    int arrived = 0;
    int held = 0;
  };

  void post(Event event) {
    event.order = posted_++;
    events_.push(event);
  }
  void wake(int rank) {
    if (std::exchange(ranks_[rank].waiting, false)) post({.time = work_for(wake_us_), .from = rank});
  }
  Channel& channel(int from, int to) { return channels_[static_cast<uint64_t>(from) * ranks_.size() + to]; }
  bool is_local(int from, int to) const { return hosts_.group_of(from) == hosts_.group_of(to); }

  // Returns when the work is done.
  double work_for(double duration_us) {
    if (cores_free_at_.empty()) return now_ + duration_us;
    double& free_at = *std::ranges::min_element(cores_free_at_);
    return free_at = std::max(now_, free_at) + duration_us;
  }

  // Runs a rank until its processor is busy or it must wait.
  void resume(int rank) {
    Rank& self = ranks_[rank];
    while (self.step != nullptr) {
      const Step& step = *self.step;
      if (self.operands_done == step.sources.size() + step.destinations.size()) {
        const double busy_us = finish(rank, step);
        self = {streams_(rank)};
        if (busy_us > 0) return post({.time = work_for(busy_us), .from = rank});
        continue;
      }
      const bool receives = self.operands_done < step.sources.size();
      const Operand& operand = receives ? step.sources[self.operands_done]
                                        : step.destinations[self.operands_done - step.sources.size()];
      if (operand.is_link()) return use_link(rank, operand, receives);
      ++self.operands_done;
    }
  }

  void use_link(int rank, const Operand& operand, bool receives) {
    Rank& self = ranks_[rank];
    Channel& link = receives ? channel(operand.peer, rank) : channel(rank, operand.peer);
    self.waiting = receives ? link.arrived == 0 : link.held == depth_;
    if (self.waiting) return;

    const bool local = is_local(rank, operand.peer);
    const LinkCosts& costs = local ? links_.local : links_.remote;
    const size_t bytes = operand.bytes(self.step->count, collective_.type);
    const double done =
        work_for(costs.message_us + transfer_time_us(static_cast<double>(bytes), costs.cpu_gbyte_per_s));
    ++self.operands_done;
    post({.time = done, .from = rank});
    if (receives) {
      --link.arrived;
      return;
    }
    ++link.held;
    (local ? result_.local_bytes : result_.network_bytes) += bytes;
    result_.network_messages += !local;
    const double wire_us =
        transfer_time_us(static_cast<double>(bytes), links_.nic_gbyte_per_s * costs.efficiency);
    post({.time = done, .from = rank, .to = operand.peer, .wire_us = wire_us});
  }

  // Releases a step's messages. Returns the time of a step that has none, which only copies.
  double finish(int rank, const Step& step) {
    bool has_links = std::ranges::any_of(step.destinations, &Operand::is_link);
    for (const Operand& source : step.sources) {
      if (!source.is_link()) continue;
      has_links = true;
      --channel(source.peer, rank).held;
      wake(source.peer);
    }
    const auto bytes = static_cast<double>(step.count * size_of(collective_.type));
    return has_links ? 0 : transfer_time_us(bytes, links_.local.cpu_gbyte_per_s);
  }

  // A message passes its NIC, the uplinks of each pod that it leaves, and the peer's NIC. It streams through,
  // so it enters the next queue as soon as it starts to leave this one.
  void carry(Event event) {
    const bool local = is_local(event.from, event.to);
    const int last = local ? 0 : static_cast<int>(links_.pods.size()) + 1;
    const int queue = event.queues_passed++;
    if (queue > last) {
      ++channel(event.from, event.to).arrived;
      return wake(event.to);
    }
    if (local) {
      event.time += links_.local.latency_us;
    } else if (queue == 0) {
      event.time = take_turn(queue, nic_of(event.from), event.wire_us);
    } else if (queue == last) {
      event.time =
          take_turn(queue, nic_of(event.to), event.wire_us) + event.wire_us + links_.remote.latency_us;
    } else {
      const auto [pod_hosts, oversubscription] = links_.pods[queue - 1];
      const int pod = hosts_.group_of(event.from) / pod_hosts;
      if (pod != hosts_.group_of(event.to) / pod_hosts)
        event.time = take_turn(queue, pod, event.wire_us * oversubscription / (pod_hosts * links_.nics));
    }
    post(event);
  }

  int nic_of(int rank) const {
    return hosts_.group_of(rank) * links_.nics + hosts_.local_rank_of(rank) % links_.nics;
  }

  // Returns when the turn starts.
  double take_turn(int queue, int index, double duration_us) {
    double& free_at = free_at_[static_cast<uint64_t>(queue) << 32 | index];
    const double start = std::max(now_, free_at);
    free_at = start + duration_us;
    return start;
  }

  StepStreams streams_;
  const Collective& collective_;
  const Grouping& hosts_;
  const HostLinks& links_;
  int depth_;
  double wake_us_;

  std::vector<Rank> ranks_;
  std::vector<double> cores_free_at_;  // empty if each rank has its own
  std::unordered_map<uint64_t, Channel> channels_;
  std::unordered_map<uint64_t, double> free_at_;
  std::priority_queue<Event> events_;
  uint64_t posted_ = 0;
  double now_ = 0;
  Simulation result_;
};

}  // namespace

Simulation simulate(const Schedule& schedule, const Collective& collective, const Grouping& hosts,
                    const HostLinks& links, int depth) {
  return Simulator(streams_of(schedule, collective, hosts), collective, hosts, links, depth).run();
}

}  // namespace weft
