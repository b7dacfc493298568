#include "tools/bench/measure.h"

#include <weft/fused.h>

#include <algorithm>
#include <array>
#include <map>

#include "collectives/candidates.h"
#include "collectives/transfer_plan.h"
#include "runtime/api/private.h"
#include "support/units.h"

namespace weft::bench {
namespace {

void call_all_to_all_v(weft_comm* comm, const Workload& workload, const std::byte* in, std::byte* out,
                       void* stream) {
  const Parts& sent = workload.sent();
  const Parts& received = workload.received();
  check(weft_all_to_all_v(comm, in, sent.counts.data(), sent.offsets.data(), out, received.counts.data(),
                          received.offsets.data(), static_cast<weft_dtype>(workload.collective().type),
                          stream));
}

void call_send_recv(weft_comm* comm, const Workload& workload, const std::byte* in, std::byte* out,
                    void* stream) {
  const size_t count = workload.collective().count;
  const auto dtype = static_cast<weft_dtype>(workload.collective().type);
  const std::array transfers{
      weft_transfer{WEFT_SEND, next_in_ring(workload.rank(), workload.ranks()), const_cast<std::byte*>(in),
                    count, dtype},
      weft_transfer{WEFT_RECV, previous_in_ring(workload.rank(), workload.ranks()), out, count, dtype}};
  check(weft_exchange(comm, transfers.data(), transfers.size(), stream));
}

uint64_t count_wrong_on_all_ranks(Communicator& comm, Bed& bed, const Contender& contender,
                                  const Workload& workload, int checks) {
  std::array<uint64_t, 1> wrong{};
  for (int done = 0; done < checks && wrong[0] == 0; ++done) {
    wrong[0] = bed.count_wrong(contender, workload);
    comm.all_reduce(wrong);
  }
  return wrong[0];
}

Measurement summarize(std::vector<double> times, int rounds, uint64_t wrong) {
  const auto sort_for_median = [](std::span<double> samples) {
    std::ranges::sort(samples);
    return samples[samples.size() / 2];
  };
  Measurement result{.wrong = wrong};
  const size_t per_round = times.size() / rounds;
  for (int round = 0; round < rounds; ++round)
    result.round_us.push_back(sort_for_median(std::span(times).subspan(round * per_round, per_round)));
  result.median_us = sort_for_median(times);
  result.p99_us = times[divide_up(times.size() * 99, 100) - 1];
  return result;
}

}  // namespace

void call_weft(weft_comm* comm, const Collective& collective, weft_op scaled_sum, const std::byte* in,
               std::byte* out, void* stream) {
  const auto dtype = static_cast<weft_dtype>(collective.type);
  const weft_op op = collective.op == ReduceOp::scaled_sum ? scaled_sum : static_cast<weft_op>(collective.op);
  const size_t count = collective.count;
  if (const Wire wire = collective.precision.wire; wire != Wire::plain) {
    const weft_reduce_args args{sizeof args, in, out, count, dtype, op, 0, static_cast<int>(wire)};
    return check((collective.kind == CollectiveKind::all_reduce
                      ? weft_all_reduce_ex
                      : weft_reduce_scatter_ex)(comm, &args, stream));
  }
  switch (collective.kind) {
    case CollectiveKind::all_reduce: return check(weft_all_reduce(comm, in, out, count, dtype, op, stream));
    case CollectiveKind::all_gather: return check(weft_all_gather(comm, in, out, count, dtype, stream));
    case CollectiveKind::reduce_scatter:
      return check(weft_reduce_scatter(comm, in, out, count, dtype, op, stream));
    case CollectiveKind::broadcast:
      return check(weft_broadcast(comm, out, count, dtype, collective.root, stream));
    case CollectiveKind::reduce:
      return check(weft_reduce(comm, in, out, count, dtype, op, collective.root, stream));
    case CollectiveKind::gather:
      return check(weft_gather(comm, in, out, count, dtype, collective.root, stream));
    case CollectiveKind::scatter:
      return check(weft_scatter(comm, in, out, count, dtype, collective.root, stream));
    case CollectiveKind::all_to_all: return check(weft_all_to_all(comm, in, out, count, dtype, stream));
    default: return check(weft_barrier(comm, stream));
  }
}

std::vector<Measurement> measure(Communicator& comm, Bed& bed, const Collective& collective,
                                 std::span<const Contender> contenders, const Method& method) {
  std::map<DataType, Workload> workloads;
  const auto workload_of = [&](const Contender& contender) -> const Workload& {
    Collective call = collective;
    call.type = contender.only_type.value_or(collective.type);
    call.count = collective.bytes() / size_of(call.type);
    return workloads.try_emplace(call.type, call, comm.rank(), comm.size()).first->second;
  };
  std::vector<Bed::Round> rounds;
  for (const Contender& contender : contenders) {
    const Workload& workload = workload_of(contender);
    contender.take_turn();
    std::vector<double> discarded;
    if (method.warm_up_calls > 0) bed.make_round(contender, workload, method.warm_up_calls)(discarded);
    rounds.push_back(bed.make_round(contender, workload, method.calls_per_round));
  }
  std::vector<std::vector<double>> samples(contenders.size());
  for (int round = 0; round < method.rounds; ++round) {
    for (size_t index = 0; index < rounds.size(); ++index) {
      contenders[index].take_turn();
      rounds[index](samples[index]);
    }
  }

  std::vector<Measurement> results;
  for (size_t index = 0; index < contenders.size(); ++index) {
    const Contender& contender = contenders[index];
    contender.take_turn();
    const uint64_t wrong = count_wrong_on_all_ranks(comm, bed, contender, workload_of(contender),
                                                    contender.is_yardstick ? 0 : method.checks);
    comm.all_reduce(samples[index], WEFT_MAX);
    results.push_back(summarize(std::move(samples[index]), method.rounds, wrong));
  }
  return results;
}

int default_calls(size_t bytes, int most) {
  return static_cast<int>(std::clamp<size_t>(64 * kMiB / (bytes + 1), std::min(most, 10), most));
}

Collective sized(Collective collective, size_t bytes, int ranks) {
  collective.count = 1;
  collective.count = collective.kind == CollectiveKind::barrier ? 0 : bytes / collective.whole_bytes(ranks);
  return collective;
}

Contender weft_contender(std::string name, Communicator& comm, Bed& bed, size_t most_bytes, BufferKind kind,
                         bool in_place) {
  const size_t capacity = bed.capacity_for(most_bytes);
  const auto scaled_sum = std::make_shared<ScaledSum>(Workload::factor(comm.rank()));
  return {std::move(name), bed.allocate(capacity, kind), in_place ? nullptr : bed.allocate(capacity, kind),
          capacity,
          [comm = comm.get(), scaled_sum](const Workload& workload, const std::byte* in, std::byte* out,
                                          void* stream) {
            switch (workload.collective().kind) {
              case CollectiveKind::all_to_all_v: return call_all_to_all_v(comm, workload, in, out, stream);
              case kSendRecv: return call_send_recv(comm, workload, in, out, stream);
              default: return call_weft(comm, workload.collective(), *scaled_sum, in, out, stream);
            }
          }};
}

std::string planned_algorithm(Communicator& comm, weft_memory memory, const Collective& collective) {
  if (!is_planned(collective.kind)) {
    if (memory == WEFT_MEMORY_HOST) return std::string(kExchangeKernelName);
    const Planner* planner = nullptr;
    check(weft_private_planner(comm.get(), memory, &planner));
    const bool has_parts = collective.kind != kSendRecv;
    const size_t bytes = collective.bytes() / (has_parts ? comm.size() : 1);  // of an average part
    return std::string(plan_transfers(planner->job()).name_for(bytes, has_parts));
  }
  const ScaledSum scaled_sum(1);
  weft_plan_info info{.struct_size = sizeof info};
  check(weft_plan(comm.get(), static_cast<weft_collective>(collective.kind), collective.count,
                  static_cast<weft_dtype>(collective.type),
                  collective.op == ReduceOp::scaled_sum ? scaled_sum : static_cast<weft_op>(collective.op),
                  memory, &info));
  return info.algorithm;
}

}  // namespace weft::bench
