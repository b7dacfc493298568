// Plans run on real numbers, against the fold's own tree. The verifier's symbols have no part in this.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <deque>
#include <map>
#include <queue>
#include <random>

#include "collectives/fold.h"
#include "collectives/schedule/step_streams.h"
#include "tests/collectives/jobs.h"

namespace weft {
namespace {

using enum CollectiveKind;
using Bytes = std::vector<std::byte>;
using Buffers = std::array<Bytes, 3>;  // by Place

float factor_of(int rank) { return 0.3F + static_cast<float>(rank); }
float add(float a, float b) { return a + b; }

template <class T>
float load(const std::byte* data, size_t index, bool wide = false) {
  T value;
  float wide_value = 0;
  wide ? std::memcpy(&wide_value, data + index * 4, 4)
       : std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return wide ? wide_value : widen(value);
}

template <class T>
void store(std::byte* data, size_t index, float value, bool wide = false) {
  const T rounded = narrow<T>(value);
  wide ? std::memcpy(data + index * 4, &value, 4)
       : std::memcpy(data + index * sizeof(T), &rounded, sizeof(T));
}

template <class T>
class Job {
 public:
  // With `cancels`, values of very different sizes, whose sum shows its order. Otherwise sums are exact.
  Job(const Collective& call, int ranks, bool cancels) : call_(call), ranks_(ranks), buffers_(ranks) {
    std::mt19937 random(ranks);
    for (Buffers& buffers : buffers_) {
      buffers = {Bytes(call.input_bytes(ranks)), Bytes(call.output_bytes(ranks)),
                 Bytes(kTinyLimits.scratch_bytes)};
      for (size_t index = 0; index < buffers[0].size() / sizeof(T); ++index) {
        const auto whole = static_cast<float>(static_cast<int>(random() % 19) - 9);
        store<T>(buffers[0].data(), index,
                 cancels ? std::ldexp(whole * 1.1F, static_cast<int>(random() % 3) * 13) : whole);
      }
    }
  }

  void fill(float value) {
    for (Buffers& buffers : buffers_) {
      for (size_t index = 0; index < buffers[0].size() / sizeof(T); ++index)
        store<T>(buffers[0].data(), index, value);
    }
  }

  // What the definition gives to rank `to` of a team whose inputs are `inputs`.
  static Bytes by_definition(const Collective& call, const std::vector<const std::byte*>& inputs,
                             const Team& team, int to) {
    Bytes output(call.output_bytes(team.size()));
    for (size_t index = 0; index < output.size() / sizeof(T); ++index) {
      const auto leaf = [&](int member) {
        const float value =
            load<T>(inputs[member], index + (call.kind == reduce_scatter ? to * call.count : 0));
        return call.op == ReduceOp::scaled_sum ? value * factor_of(team[member]) : value;
      };
      float value = call.kind == all_gather ? load<T>(inputs[index / call.count], index % call.count)
                                            : fold_tree(team.size(), leaf, add);
      if (call.op == ReduceOp::average) value = divide(value, team.size());
      store<T>(output.data(), index, value);
    }
    return output;
  }

  void run(const StepStreams& streams) {
    std::vector<const Step*> steps(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) steps[rank] = streams(rank);
    for (bool moved = true; std::exchange(moved, false);) {
      for (int rank = 0; rank < ranks_; ++rank) {
        const auto is_missing = [&](const Operand& source) {
          return source.is_link() && links_[{source.peer, rank}].empty();
        };
        for (; steps[rank] != nullptr && std::ranges::none_of(steps[rank]->sources, is_missing);
             moved = true) {
          execute(rank, *steps[rank]);
          steps[rank] = streams(rank);
        }
      }
    }
  }

  // Takes each phase to do what its collective is defined to do. With `lags`, the stream beside the caller's
  // runs only what the caller's has to wait for.
  void run(const Plan& plan, const Grouping& domains, bool lags = false) {
    std::deque<Launch> beside;
    plan.for_each_launch([&](const Launch& launch) {
      if (lags && launch.is_beside) return beside.push_back(launch);
      while (launch.awaits != Launch::kNoEvent &&
             std::ranges::count(beside, launch.awaits, &Launch::records) > 0) {
        run(beside.front(), domains);
        beside.pop_front();
      }
      run(launch, domains);
    });
  }

  void run(const Launch& launch, const Grouping& domains) {
    const Phase& phase = launch.phase;
    const auto at = [&](const Location& location, int rank, size_t bytes) {
      Bytes& buffer = buffers_[rank][static_cast<size_t>(location.place)];
      const size_t offset = location.offset_for(domains.local_rank_of(rank), launch.repeat);
      if (offset + bytes > buffer.size()) throw std::out_of_range("a phase leaves its buffer");
      return buffer.data() + offset;
    };
    std::vector<Bytes> outputs;
    for (int rank = 0; rank < ranks_; ++rank) {
      const Team team = team_of(phase.scope, domains, rank);
      std::vector<const std::byte*> inputs;
      for (const int member : team.ranks())
        inputs.push_back(at(phase.from, member, phase.collective.input_bytes(team.size())));
      outputs.push_back(by_definition(phase.collective, inputs, team, team.index_of(rank).value_or(0)));
    }
    for (int rank = 0; rank < ranks_; ++rank)
      std::ranges::copy(outputs[rank], at(phase.to, rank, outputs[rank].size()));
  }

  float largest_error() const {
    std::vector<const std::byte*> inputs;
    inputs.reserve(buffers_.size());
    for (const Buffers& buffers : buffers_) inputs.push_back(buffers[0].data());
    float largest = 0;
    Bytes expected;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (rank == 0 || call_.kind == reduce_scatter)
        expected = by_definition(call_, inputs, Team::all(ranks_), rank);
      for (size_t index = 0; call_.has_output(rank) && index < expected.size() / sizeof(T); ++index) {
        const float error =
            std::abs(load<T>(buffers_[rank][1].data(), index) - load<T>(expected.data(), index));
        if (std::isnan(error)) return error;
        largest = std::max(largest, error);
      }
    }
    return largest;
  }

 private:
  static Team team_of(Scope scope, const Grouping& hosts, int rank) {
    if (scope == Scope::job) return Team::all(hosts.ranks());
    std::vector<int> ranks(scope == Scope::domain ? hosts.sizes().max : hosts.groups());
    for (int index = 0; index < std::ssize(ranks); ++index)
      ranks[index] = scope == Scope::domain ? hosts.rank_at(hosts.group_of(rank), index)
                                            : hosts.rank_at(index, hosts.local_rank_of(rank));
    return Team(ranks);
  }

  std::byte* address(int rank, const Operand& operand) {
    return buffers_[rank][static_cast<size_t>(operand.place)].data() + operand.offset;
  }

  void execute(int rank, const Step& step) {
    std::vector<const std::byte*> sources;
    for (const Operand& source : step.sources)
      sources.push_back(source.is_link() ? links_[{source.peer, rank}].front().data()
                                         : address(rank, source));
    Bytes result(step.count * step.destinations[0].bytes(1, call_.type));
    for (size_t index = 0; index < step.count; ++index) {
      const auto leaf = [&](int source) {
        const float value = load<T>(sources[source], index, step.sources[source].wide);
        return step.sources[source].raw && call_.op == ReduceOp::scaled_sum ? value * factor_of(rank) : value;
      };
      float value = fold_tree(static_cast<int>(sources.size()), leaf, add);
      if (step.finishes && call_.op == ReduceOp::average) value = divide(value, ranks_);
      store<T>(result.data(), index, value, step.destinations[0].wide);
    }
    for (const Operand& source : step.sources) {
      if (source.is_link()) links_[{source.peer, rank}].pop();
    }
    for (const Operand& destination : step.destinations) {
      if (destination.is_link()) {
        links_[{rank, destination.peer}].push(result);
      } else {
        std::ranges::copy(result, address(rank, destination));
      }
    }
  }

  Collective call_;
  int ranks_;
  std::vector<Buffers> buffers_;
  std::map<std::pair<int, int>, std::queue<Bytes>> links_;
};

template <class T>
float error_of(const ScheduleRequest& request, const Collective& call, const Grouping& hosts, bool cancels,
               int& runs) {
  const std::optional<Schedule> schedule = make_schedule(request, call, hosts, kTinyLimits);
  if (!schedule) return 0;
  Job<T> job(call, hosts.ranks(), cancels);
  job.run(streams_of(*schedule, call, hosts));
  ++runs;
  return job.largest_error();
}

TEST(Numbers, ExactSchedulesGiveTheTreesBitsOnEveryPlacement) {
  int runs = 0;
  for (const std::vector<int>& labels :
       {in_order({2, 2, 2, 2}), in_order({5, 3}), round_robin(8, 4), in_order({6, 6, 1}), in_order({6, 6})}) {
    const Grouping hosts = Grouping::by_label(labels);
    for (const CollectiveKind kind : {all_reduce, reduce_scatter, reduce}) {
      for (const ScheduleRequest& request : all_requests(true)) {
        for (const ReduceOp op : {ReduceOp::average, ReduceOp::scaled_sum}) {
          Collective call{kind == reduce_scatter ? 70U : 601U, kind == reduce ? 5 : 0, kind,
                          DataType::float32, op};
          EXPECT_EQ(error_of<float>(request, call, hosts, true, runs), 0)
              << describe(call) << name_of(request.pattern, request.spread);
          call.type = DataType::bfloat16;
          EXPECT_EQ(error_of<BFloat16>(request, call, hosts, true, runs), 0)
              << describe(call) << name_of(request.pattern, request.spread);
        }
      }
    }
  }
  EXPECT_GT(runs, 300);
}

TEST(Numbers, OtherSchedulesGiveTheSumInAnotherOrder) {
  const Grouping hosts = Grouping::by_label(in_order({3, 2, 2}));
  const Collective call{.count = 601, .kind = all_reduce, .type = DataType::float32, .op = ReduceOp::average};
  int runs = 0;
  for (const ScheduleRequest& request : all_requests(false))
    EXPECT_EQ(error_of<float>(request, call, hosts, false, runs), 0)
        << name_of(request.pattern, request.spread);
  EXPECT_GT(runs, 10);
  EXPECT_GT(error_of<float>({Pattern::ring, Spread::flat}, call, hosts, true, runs), 0);
}

TEST(Numbers, AnAverageDoesNotOverflowOnTheWay) {
  const Grouping hosts = Grouping::by_label(in_order({3, 2, 2}));
  const Collective call{.count = 601, .kind = all_reduce, .type = DataType::float16, .op = ReduceOp::average};
  for (const ScheduleRequest& request : all_requests(false)) {
    const std::optional<Schedule> schedule = make_schedule(request, call, hosts, kTinyLimits);
    if (!schedule) continue;
    Job<Float16> job(call, hosts.ranks(), false);
    job.fill(40'000);
    job.run(streams_of(*schedule, call, hosts));
    EXPECT_EQ(job.largest_error(), 0) << name_of(request.pattern, request.spread);
  }
}

TEST(Numbers, ThePhasesOfGpuPlansAddUpToTheCall) {
  int composed = 0;
  for (const std::vector<int>& labels : {in_order({4, 4, 4}), in_order({3, 3}), round_robin(8, 4)}) {
    for (const bool reproducible : {false, true}) {
      const Planner planner(plain_tiers(labels, MemoryKind::gpu),
                            {.algorithm = "rail-nccl", .reproducible = reproducible, .nccl = true});
      for (const auto& [kind, op] : {std::pair{all_reduce, ReduceOp::scaled_sum},
                                     {all_reduce, ReduceOp::average},
                                     {reduce_scatter, ReduceOp::scaled_sum},
                                     {all_gather, ReduceOp::sum}}) {
        for (const size_t count : {1, 24, 31}) {
          const Collective call{.count = count, .kind = kind, .type = DataType::float32, .op = op};
          for (const Plan& plan : planner.candidates(call)) {
            Job<float> job(call, planner.job().hosts.ranks(), reproducible);
            job.run(plan, planner.job().hosts);
            EXPECT_LE(job.largest_error(), reproducible ? 0 : 1e-4) << plan.name << ' ' << describe(call);
            composed += plan.size > 1;
          }
        }
      }
    }
  }
  EXPECT_GT(composed, 40);
}

// The plan for a long call, with all its counts and offsets divided by the slices' granule.
TEST(Numbers, OverlappedSlicesAddUpToTheCallWhicheverStreamIsAhead) {
  constexpr size_t kScale = 512;
  const Planner planner(plain_tiers(in_order({2, 2}), MemoryKind::gpu),
                        {.algorithm = "rail-nccl", .nccl = true});
  for (const size_t count : {16'384, 24'577}) {
    Collective call{.count = count * kScale, .kind = all_reduce, .type = DataType::float32};
    Plan plan = planner.choose(call);
    ASSERT_TRUE(plan.overlaps);
    double one_after_the_other = 0;
    for (Phase& phase : plan.storage) {
      one_after_the_other += phase.predicted_us;
      phase.collective.count /= kScale;
      for (Location* at : {&phase.from, &phase.to})
        *at = {at->place, at->offset / kScale, at->rank_stride / kScale, at->repeat_stride / kScale};
    }
    EXPECT_LT(plan.predicted_us, one_after_the_other);
    EXPECT_GT(plan.predicted_us, plan.storage[1].predicted_us);
    call.count = count;
    for (const bool lags : {false, true}) {
      Job<float> job(call, 4, false);
      job.run(plan, planner.job().domains, lags);
      EXPECT_LE(job.largest_error(), 1e-4) << count << ' ' << lags;
    }
  }
}

}  // namespace
}  // namespace weft
