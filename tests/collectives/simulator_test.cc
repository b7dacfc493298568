#include "collectives/cost/simulator.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "collectives/cost/traffic.h"
#include "tests/collectives/jobs.h"

namespace weft {
namespace {

using enum CollectiveKind;

constexpr double kGigabit = 0.125;

HostLinks tcp_links(double gbyte_per_s, int nics = 1) {
  return {.remote = kTcpCosts, .nics = nics, .nic_gbyte_per_s = gbyte_per_s};
}

Simulation simulate_named(std::string_view name, const Collective& call, const std::vector<int>& hosts,
                          const HostLinks& links) {
  const Planner planner(plain_tiers(hosts), {.algorithm = std::string(name)});
  const Plan plan = planner.choose(call);
  EXPECT_EQ(plan.name, name);
  return simulate(*plan.front().schedule, call, planner.job().hosts, links, 8);
}

TEST(Simulator, OneMessageTakesBothProcessorsTheWireAndTheLatency) {
  const HostLinks links{.remote = {.latency_us = 7, .message_us = 2, .cpu_gbyte_per_s = 1, .efficiency = 0.5},
                        .nic_gbyte_per_s = 0.2};
  const Simulation run = simulate_named("chain", call_of(broadcast, 4000, 2), {0, 1}, links);
  EXPECT_DOUBLE_EQ(run.time_us, (2 + 4) + 40 + 7 + (2 + 4));
  EXPECT_EQ(run.network_bytes, 4000U);
  EXPECT_EQ(run.network_messages, 1U);
}

TEST(Simulator, RailsKeepAGigabitWireBusyUnderAnyPlacement) {
  const Collective call = call_of(all_reduce, 16 * kMiB, 8);
  const double bound_us = transfer_time_us(1.5 * 16 * kMiB, kGigabit * kTcpCosts.efficiency);
  for (const std::vector<int>& hosts : {in_order({2, 2, 2, 2}), round_robin(8, 4)}) {
    const Simulation run = simulate_named("rail-direct", call, hosts, tcp_links(kGigabit));
    EXPECT_EQ(run.network_bytes, 4 * 24 * kMiB);
    EXPECT_GT(bound_us / run.time_us, 0.97);
    EXPECT_LT(bound_us / run.time_us, 1);
    EXPECT_GT(run.time_us / simulate_named("rail-direct", call, hosts, tcp_links(kGigabit, 2)).time_us, 1.9);
  }
}

TEST(Simulator, LeadersSendFewMessages) {
  const auto messages = [](std::string_view name) {
    return simulate_named(name, call_of(all_reduce, 8, 8), in_order({2, 2, 2, 2}), tcp_links(kGigabit))
        .network_messages;
  };
  EXPECT_EQ(messages("leader-tree"), 6U);
  EXPECT_EQ(messages("leader-doubling"), 8U);
  EXPECT_EQ(messages("leader-one-shot"), 12U);
}

TEST(Simulator, OversubscribedUplinksSlowADirectExchangeButNotARing) {
  const std::vector<int> hosts = round_robin(24, 24);
  const Collective call = call_of(all_reduce, 24 * kMiB, 24);
  HostLinks thin = tcp_links(kGigabit);
  thin.pods = {{6, 4}};
  for (const auto& [name, slowdown] : {std::pair{"direct", 4 * 18 / 23.0}, {"ring", 1.0}}) {
    const double time_us = simulate_named(name, call, hosts, thin).time_us;
    EXPECT_NEAR(time_us / simulate_named(name, call, hosts, tcp_links(kGigabit)).time_us, slowdown,
                0.1 * slowdown)
        << name;
    const Planner planner(plain_tiers(hosts), {.algorithm = name});
    EXPECT_NEAR(predict_schedule_us(*planner.choose(call).front().schedule, call, planner.job().hosts, thin) /
                    time_us,
                1, 0.15)
        << name;
  }
}

struct Comparison {
  std::vector<double> errors;   // of each candidate's closed form
  std::vector<double> regrets;  // of each choice, against the candidate that the simulator finds fastest

  void add(const Planner& planner, const HostLinks& links, const Collective& call) {
    std::vector<std::pair<double, double>> times;
    for (const Plan& plan : planner.candidates(call)) {
      const Schedule& schedule = *plan.front().schedule;
      const double predicted = predict_schedule_us(schedule, call, planner.job().hosts, links);
      const double simulated = simulate(schedule, call, planner.job().hosts, links, 8).time_us;
      errors.push_back(std::abs(predicted / simulated - 1));
      times.emplace_back(predicted, simulated);
    }
    regrets.push_back(std::ranges::min(times).second /
                          std::ranges::min(times, {}, &std::pair<double, double>::second).second -
                      1);
  }
};

double quantile(std::vector<double> values, double part) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(part * static_cast<double>(values.size() - 1))];
}

Comparison compare_on(std::initializer_list<HostLinks> beds) {
  Comparison comparison;
  for (const std::vector<int>& hosts :
       {in_order({2, 2, 2, 2}), in_order({5, 3}), round_robin(8, 4), round_robin(16, 16), round_robin(7, 7),
        in_order(std::vector(6, 4))}) {
    for (const bool reproducible : {false, true}) {
      const Planner planner(plain_tiers(hosts), {.reproducible = reproducible});
      for (const CollectiveKind kind : all_kinds()) {
        if (reproducible && !reduces(kind)) continue;
        for (size_t bytes = 8; bytes <= (kind == barrier ? 8 : 32 * kMiB); bytes *= 8) {
          for (const HostLinks& links : beds)
            comparison.add(planner, links, call_of(kind, bytes, planner.job().hosts.ranks()));
        }
      }
    }
  }
  fmt::print("{} predictions: median error {:.1f}%, 90th percentile {:.1f}%, worst {:.0f}%\n",
             comparison.errors.size(), 100 * quantile(comparison.errors, 0.5),
             100 * quantile(comparison.errors, 0.9), 100 * quantile(comparison.errors, 1));
  fmt::print("{} choices: slower than the best by {:.1f}% at the 90th percentile, {:.0f}% at worst\n",
             comparison.regrets.size(), 100 * quantile(comparison.regrets, 0.9),
             100 * quantile(comparison.regrets, 1));
  return comparison;
}

TEST(Simulator, AgreesWithTheClosedForms) {
  const Comparison comparison = compare_on({tcp_links(kGigabit), tcp_links(3), HostLinks{.nics = 2}});
  EXPECT_LT(quantile(comparison.errors, 0.5), 0.03);
  EXPECT_LT(quantile(comparison.errors, 0.9), 0.25);
  EXPECT_LT(quantile(comparison.regrets, 0.9), 0.05);
}

// Its cores overlap with the wires perfectly, which the closed forms do not believe.
TEST(Simulator, RoughlyAgreesWhereRanksShareCores) {
  const Comparison comparison = compare_on({{.remote = kTcpCosts, .nic_gbyte_per_s = 3, .shared_cores = 2}});
  EXPECT_LT(quantile(comparison.errors, 0.5), kUnhiddenPart);
  EXPECT_LT(quantile(comparison.regrets, 0.9), 0.15);
}

TEST(Simulator, CountsTheBytesThatThePlanShows) {
  for (const std::vector<int>& hosts :
       {in_order({2, 2, 2, 2}), in_order({5, 3}), round_robin(8, 4), round_robin(7, 7)}) {
    const Planner planner(plain_tiers(hosts), {});
    for (const CollectiveKind kind : all_kinds()) {
      const Collective call = call_of(kind, 4 * kMiB, planner.job().hosts.ranks());
      for (const Plan& plan : planner.candidates(call)) {
        const Schedule& schedule = *plan.front().schedule;
        const Simulation run = simulate(schedule, call, planner.job().hosts, planner.job().links, 8);
        std::array<double, 2> shown{};
        for (const Traffic& traffic : traffic_of(planner, plan))
          shown.at(traffic.uses_network) += traffic.bytes;
        const auto all = static_cast<double>(run.local_bytes + run.network_bytes);
        EXPECT_NEAR(shown[0] + shown[1], all, all * 1e-3) << plan.name << ' ' << describe(call);
        // Where ranks of one host talk through the pattern, the split is an estimate.
        if (schedule.spread == Spread::flat && planner.job().hosts.sizes().max > 1) continue;
        EXPECT_NEAR(shown[1], static_cast<double>(run.network_bytes), all * 1e-3)
            << plan.name << ' ' << describe(call);
      }
    }
  }
}

}  // namespace
}  // namespace weft
