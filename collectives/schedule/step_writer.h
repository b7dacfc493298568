// Takes the few steps that a pattern makes at a time, and hands them on in the form that executors expect: it
// drops empty steps, brings a step's sources to one width, and sorts a round into folds and transfers.
#pragma once

#include <vector>

#include "collectives/schedule/schedule.h"
#include "collectives/schedule/step.h"

namespace weft {

class StepWriter {
 public:
  explicit StepWriter(int ranks);

  void start(const Schedule& schedule, const Collective& collective);
  // Forgets the steps so far.
  void clear();

  // A step is its sources, then its destinations, then write(). One without either is dropped.
  StepWriter& from(const Operand& source);
  StepWriter& to(const Operand& destination);
  void write(size_t count, bool finishes = false);
  void copy(const Operand& source, const Operand& destination, size_t count) {
    from(source).to(destination).write(count);
  }

  // Null after the last. Valid until the next call.
  const Step* read();

 private:
  // In the order in which a round runs. Without rounds, every step is of the last kind.
  enum class Part : uint8_t { before, send, receive, after };
  struct Record {
    size_t count;
    uint32_t first;  // in operands_
    uint32_t sources;
    uint32_t destinations;
    bool finishes;
    Part part;
  };

  Step step_of(const Record& record) const;
  void add_copy(Part part, Operand source, Operand destination, size_t count);
  // In the format of `room`.
  Operand spare(size_t count, Operand room);
  void widen_sources(const Record& record);
  void split_for_round(const Record& record);

  Collective collective_;
  bool in_rounds_ = false;
  size_t spare_start_ = 0;
  size_t spare_used_ = 0;

  std::vector<Operand> operands_;
  std::vector<Record> records_;
  Record open_{};
  int transfers_left_ = 0;

  Part part_ = Part::after;  // being read
  size_t read_ = 0;
  Step step_;
};

}  // namespace weft
