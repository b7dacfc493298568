// The stages between hosts: pairs, then suspects alone, then all at once.
#include <numeric>
#include <set>

#include "support/units.h"
#include "tools/check/judge/expectation.h"
#include "tools/check/survey/flows.h"
#include "tools/check/survey/schedule.h"

namespace weft::checking {
namespace {

constexpr int kMostHostsForAllPairs = 32;
constexpr int kMostRetestRounds = 64;
constexpr int kMostLoadPeers = 7;
constexpr double kRoundOverhead = 1.9;  // a round's time over its stream's

class RailSurvey {
 public:
  RailSurvey(Survey& survey, bool from_gpu) : survey_(survey), flows_(survey), from_gpu_(from_gpu) {
    for (int rail = 0; rail < layout_.rail_count(); ++rail) {
      if (layout_.rails[rail].from_gpu == from_gpu) rails_.push_back(rail);
    }
    std::iota(order_.begin(), order_.end(), 0);
    if (!rails_.empty())
      std::ranges::stable_sort(order_, {},
                               [&](int host) { return layout_.rails[rails_.front()].ends[host].leaf; });
  }

  void run() {
    if (rails_.empty() || hosts_ < 2) return;
    measure_pairs();
    retest();
    if (from_gpu_) return;
    measure_load();
    measure_curves();
  }

 private:
  std::vector<Flow> flows_on(const std::vector<int>& rails, const std::vector<Path>& places) const {
    std::vector<Flow> flows;
    for (const int rail : rails) {
      for (const Path& place : places) flows.push_back({rail, {order_[place.from], order_[place.to]}});
    }
    return flows;
  }

  // Rails that one rank drives take turns, since they would share its cores.
  std::vector<std::vector<int>> rail_turns() const {
    if (from_gpu_) return {rails_};
    size_t ranks = rails_.size();
    for (const HostSlot& host : layout_.hosts) ranks = std::min(ranks, host.ranks.size());
    std::vector<std::vector<int>> turns(divide_up(rails_.size(), ranks));
    for (size_t place = 0; place < rails_.size(); ++place) turns[place / ranks].push_back(rails_[place]);
    return turns;
  }

  std::vector<std::vector<Flow>> plan_rounds() {
    const std::vector<std::vector<int>> turns = rail_turns();
    const double all_seconds = 2.0 * hosts_ * static_cast<double>(turns.size()) * seconds_ * kRoundOverhead;
    const bool is_small =
        !from_gpu_ && hosts_ <= kMostHostsForAllPairs && 2 * all_seconds < survey_.time_left().count();
    const bool takes_all = survey_.options.all_pairs || is_small || hosts_ <= kSampleMatchings;
    survey_.measured.sampled |= !takes_all;
    std::vector<std::vector<Flow>> rounds;
    for (const Matching& matching :
         takes_all ? all_pairs(hosts_) : sample_pairs(hosts_, survey_.options.seed)) {
      for (const std::vector<int>& rails : turns) {
        rounds.push_back(flows_on(rails, matching));
        if (from_gpu_) continue;
        rounds.push_back(rounds.back());
        for (Flow& flow : rounds.back()) flow.path = flow.path.reversed();
      }
    }
    return rounds;
  }

  void measure_pairs() {
    std::vector<std::vector<Flow>> rounds = plan_rounds();
    for (const std::vector<Flow>& round : rounds) planned_.insert(planned_.end(), round.begin(), round.end());
    if (!from_gpu_ && survey_.may_start("connecting")) flows_.greet(planned_);
    const int total = static_cast<int>(rounds.size());
    for (int round = 0; round < total; ++round) {
      if (!survey_.may_start(from_gpu_ ? "pairs of GPUs" : "pairs of hosts", round + 1, total)) return;
      std::erase_if(rounds[round], [&](const Flow& flow) { return !flows_.is_open(flow); });
      stream(rounds[round], seconds_);
    }
  }

  // After a path has died, its ends' other paths are tried too, also those that were sound before.
  void stream(const std::vector<Flow>& flows, double seconds) {
    flows_.stream(flows, seconds);
    std::set<std::pair<int, int>> ends;
    for (const Flow& flow : flows) {
      if (!flows_.is_open(flow)) ends.insert({{flow.rail, flow.path.from}, {flow.rail, flow.path.to}});
    }
    if (from_gpu_ || ends.empty()) return;
    std::vector<Flow> touched = planned_;
    std::erase_if(touched, [&](const Flow& flow) {
      return !ends.contains({flow.rail, flow.path.from}) || !flows_.is_open(flow);
    });
    flows_.greet(touched);
  }

  std::vector<Flow> wanted() const {
    const Expectations expectations(layout_, survey_.measured, survey_.standards);
    std::vector<Flow> flows;
    for (const Metric metric : {Metric::bandwidth, Metric::latency}) {
      for (const int rail : rails_) {
        for (const Path& path : expectations.blame_on(metric, rail).wanted) flows.push_back({rail, path});
      }
    }
    return flows;
  }

  // As many as share neither a host nor a leaf. Unknown leaves count as one.
  std::vector<Flow> pick_apart(const std::vector<Flow>& flows) const {
    std::set<int> hosts;
    std::set<int> leaves;
    std::vector<Flow> apart;
    for (const Flow& flow : flows) {
      const std::vector<Rail::End>& ends = layout_.rails[flow.rail].ends;
      const auto leaf_of = [&](int host) {
        return ends[host].leaf == kUnknownLeaf ? -1 - flow.rail : ends[host].leaf;
      };
      const auto is_taken = [&](int host) { return hosts.contains(host) || leaves.contains(leaf_of(host)); };
      if (is_taken(flow.path.from) || is_taken(flow.path.to)) continue;
      hosts.insert({flow.path.from, flow.path.to});
      leaves.insert({leaf_of(flow.path.from), leaf_of(flow.path.to)});
      apart.push_back(flow);
    }
    return apart;
  }

  void retest() {
    for (int round = 1; round <= std::min(3 * hosts_ + 8, kMostRetestRounds); ++round) {
      const std::vector<Flow> flows = wanted();
      if (flows.empty() || !survey_.may_start("suspects, alone", round)) return;
      const auto is_dead = [&](const Flow& flow) { return !flows_.is_open(flow); };
      if (from_gpu_) {
        flows_.stream(pick_apart(flows), seconds_);
      } else if (std::ranges::any_of(flows, is_dead)) {
        std::vector<Flow> dead;
        std::ranges::copy_if(planned_, std::back_inserter(dead), is_dead);
        flows_.greet(dead);
      } else {
        stream(pick_apart(flows), 1.5 * seconds_);
      }
    }
  }

  void measure_load() {
    const std::vector<Flow> crossing = flows_on(rails_, shifted(hosts_ / 2 * 2, hosts_ / 2));
    std::vector<std::vector<Flow>> permutations{crossing};
    // An uplink stands out only if the leaves meet other leaves too.
    if (layout_.leaves.size() > 2) {
      for (const int distance : {hosts_ / 3, hosts_ - hosts_ / 4 - 1})
        permutations.push_back(flows_on(rails_, shifted(hosts_, std::max(distance, 1))));
    }
    const std::vector<Flow> everyone = flows_on(rails_, all_to_all(hosts_, kMostLoadPeers));
    std::vector<Flow> strangers = everyone;
    for (const std::vector<Flow>& flows : permutations)
      strangers.insert(strangers.end(), flows.begin(), flows.end());
    std::erase_if(strangers,
                  [&](const Flow& flow) { return results_of(flow.rail).pairs.contains(flow.path); });
    if (!survey_.may_start("all hosts at once")) return;
    flows_.greet(strangers);

    for (int repeat = 0; repeat == 0 || (repeat <= kCertain && suspects_an_uplink()); ++repeat) {
      for (const std::vector<Flow>& flows : permutations) {
        if (!survey_.may_start("all hosts at once")) return;
        for (const auto& [flow, measured] : flows_.load(flows, 2 * seconds_))
          add_reading(results_of(flow.rail).loaded, flow.path, measured);
      }
    }
    for (const Flow& flow : crossing) {
      RailResults& results = results_of(flow.rail);
      if (const auto found = results.loaded.find(flow.path); found != results.loaded.end())
        results.bisection_gbit_per_s =
            results.bisection_gbit_per_s.value_or(0) + found->second.first_gbit_per_s / 2;
    }
    if (survey_.may_start("all hosts at once")) measure_all_to_all(everyone);
  }

  void measure_all_to_all(const std::vector<Flow>& flows) {
    std::map<int, std::vector<double>> received;
    for (const auto& [flow, measured] : flows_.load(flows, 2 * seconds_))
      received.try_emplace(flow.rail, hosts_).first->second[flow.path.to] += 8 * measured.gbyte_per_s;
    for (const auto& [rail, rates] : received) results_of(rail).all_to_all_gbit_per_s = quantile(rates, 0.5);
  }

  bool suspects_an_uplink() const {
    const Expectations expectations(layout_, survey_.measured, survey_.standards);
    return std::ranges::any_of(
        rails_, [&](int rail) { return !expectations.blame_on(Metric::load, rail).suspects.empty(); });
  }

  // On each rail's median path.
  void measure_curves() {
    for (const std::vector<int>& rails : rail_turns()) {
      std::vector<Flow> flows;
      for (const int rail : rails) {
        std::vector<std::pair<double, Path>> paths;
        for (const auto& [path, reading] : results_of(rail).pairs) {
          const auto back = results_of(rail).pairs.find(path.reversed());
          if (flows_.is_open({rail, path}) && back != results_of(rail).pairs.end())
            paths.emplace_back(std::min(reading.gbit_per_s, back->second.gbit_per_s), path);
        }
        if (paths.empty()) continue;
        std::ranges::sort(paths);
        flows.push_back({rail, results_of(rail).curve_path = paths[paths.size() / 2].second});
      }
      for (uint64_t bytes = 16; bytes <= 4 * kMiB && !flows.empty() && survey_.may_start("message sizes");
           bytes *= 8)
        flows_.echo(flows, bytes);
    }
  }

  RailResults& results_of(int rail) const { return survey_.measured.rails[rail]; }

  Survey& survey_;
  Flows flows_;
  bool from_gpu_;
  const Layout& layout_ = survey_.layout;
  int hosts_ = layout_.host_count();
  double seconds_ = survey_.options.stream_seconds;
  std::vector<int> rails_;
  std::vector<int> order_ = std::vector<int>(hosts_);  // hosts, leaf by leaf
  std::vector<Flow> planned_;
};

}  // namespace

void survey_rails(Survey& survey, bool from_gpu) { RailSurvey(survey, from_gpu).run(); }

}  // namespace weft::checking
