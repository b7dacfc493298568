// Works out one rank's steps of a schedule.
#pragma once

#include <optional>

#include "collectives/patterns/route.h"
#include "collectives/schedule/step_writer.h"

namespace weft {

// Works out one rank's steps as they are needed. Only the constructor allocates, so keep one for many calls.
//
// Time runs in ticks. At each, one slice enters the first exchange and the earlier ones move on, so that
// local work on one slice overlaps the messages of others.
class ScheduleCursor {
 public:
  ScheduleCursor(Grouping hosts, int rank);
  ScheduleCursor(const ScheduleCursor&) = delete;
  ScheduleCursor& operator=(const ScheduleCursor&) = delete;

  // The schedule must have been made for this call and these hosts.
  void start(const Schedule& schedule, const Collective& collective);
  // Null after the last. Valid until the next call.
  const Step* next();

 private:
  struct Leg {
    const Stage* stage = nullptr;
    int exchanges = 0;  // 0 if this rank sits the stage out
    int lag = 0;        // ticks until a slice reaches it
  };

  void write_piece(const Seat& seat);
  void write_round(const Seat& seat);
  void write_half(const Seat& seat, const Leg& leg, bool sends, int lag, size_t piece);
  void skip_finished_legs();

  Grouping hosts_;
  int rank_;
  Schedule schedule_;
  Grouping groups_;
  std::optional<Seat> seat_;  // refers to the two above
  StepWriter steps_;

  std::array<Leg, 3> legs_;
  size_t ticks_ = 0;
  size_t tick_ = 0;
  size_t leg_ = 0;
  int exchange_ = 0;
  size_t piece_ = 0;
};

}  // namespace weft
