// Schedules that convert their values stay inside their buffers and their messages.
#include <gtest/gtest.h>

#include "collectives/schedule/cursor.h"

namespace weft {
namespace {

void check_rank(const Schedule& schedule, const Collective& call, const Grouping& hosts, int rank,
                const ScheduleLimits& limits) {
  ScheduleCursor cursor(hosts, rank);
  cursor.start(schedule, call);
  while (const Step* const step = cursor.next()) {
    for (const std::span<const Operand> side : {step->sources, step->destinations}) {
      for (const Operand& operand : side) {
        const size_t room = operand.place == Place::input     ? call.input_bytes(hosts.ranks())
                            : operand.place == Place::output  ? call.output_bytes(hosts.ranks())
                            : operand.place == Place::scratch ? schedule.scratch_bytes
                            : schedule.in_rounds              ? SIZE_MAX
                                                              : limits.remote_message_bytes;
        ASSERT_LE(operand.offset + operand.bytes(step->count, call.type), room);
        ASSERT_LE(operand.element * size_of(call.type), call.input_bytes(hosts.ranks()));
      }
    }
  }
}

TEST(WireBounds, HoldOnEvenAndRaggedHosts) {
  const ScheduleLimits limits{
      .local_message_bytes = 4 * kKiB, .remote_message_bytes = 4 * kKiB, .scratch_bytes = 64 * kKiB};
  const Grouping jobs[] = {Grouping::blocks(2, 1), Grouping::blocks(17, 1), Grouping::blocks(16, 2),
                           Grouping::by_label(std::array{0, 1, 1, 1, 2, 1, 2})};
  int schedules = 0;
  for (const Grouping& hosts : jobs) {
    // Each digit of the number picks one thing.
    for (int number = 0; number < 3 * 3 * 3 * 2 * 2 * 2 * 2; ++number) {
      int rest = number;
      const auto pick = [&](int choices) { return std::exchange(rest, rest / choices) % choices; };
      const Collective call{
          .count = pick(2) == 0 ? 33U : 20'001U,
          .kind = pick(2) == 0 ? CollectiveKind::all_reduce : CollectiveKind::reduce_scatter,
          .type = std::array{DataType::float32, DataType::bfloat16, DataType::float8_e4m3}[pick(3)],
          .op = pick(2) == 0 ? ReduceOp::sum : ReduceOp::scaled_sum,
          .precision = {.widens = number % 5 < 2}};
      const ScheduleRequest request{.spread = static_cast<Spread>(pick(3)),
                                    .in_rounds = pick(2) == 0,
                                    .wire = static_cast<Wire>(pick(3))};
      if (call.precision.widens && call.type == DataType::float32) continue;
      const std::optional<Schedule> schedule = make_schedule(request, call, hosts, limits);
      if (!schedule) continue;
      SCOPED_TRACE(::testing::Message() << hosts.ranks() << " ranks, case " << number);
      ++schedules;
      ASSERT_LE(schedule->scratch_bytes, limits.scratch_bytes);
      for (const int rank : {0, hosts.ranks() - 1})
        ASSERT_NO_FATAL_FAILURE(check_rank(*schedule, call, hosts, rank, limits));
    }
  }
  EXPECT_GT(schedules, 800);
}

}  // namespace
}  // namespace weft
