#include "collectives/schedule/step_writer.h"

#include <algorithm>

namespace weft {

// The most that one round of any pattern writes.
StepWriter::StepWriter(int ranks) {
  records_.reserve(6 * static_cast<size_t>(ranks) + 16);
  operands_.reserve(16 * static_cast<size_t>(ranks) + 32);
}

void StepWriter::start(const Schedule& schedule, const Collective& collective) {
  collective_ = collective;
  in_rounds_ = schedule.in_rounds;
  spare_start_ = schedule.slot_bytes * schedule.slots;
  clear();
}

void StepWriter::clear() {
  operands_.clear();
  records_.clear();
  open_ = {};
  spare_used_ = 0;
  transfers_left_ = 0;
  part_ = in_rounds_ ? Part::before : Part::after;
  read_ = 0;
}

StepWriter& StepWriter::from(const Operand& source) {
  operands_.push_back(source);
  ++open_.sources;
  return *this;
}

StepWriter& StepWriter::to(const Operand& destination) {
  operands_.push_back(destination);
  ++open_.destinations;
  return *this;
}

void StepWriter::write(size_t count, bool finishes) {
  const Record record{count, open_.first, open_.sources, open_.destinations, finishes, Part::after};
  if (record.sources == 0 || record.destinations == 0 || (count == 0 && collective_.count > 0)) {
    operands_.resize(record.first);
  } else {
    widen_sources(record);
    if (in_rounds_) {
      split_for_round(record);
    } else {
      records_.push_back(record);
      spare_used_ = 0;
    }
  }
  open_ = {.first = static_cast<uint32_t>(operands_.size())};
}

const Step* StepWriter::read() {
  while (true) {
    while (read_ < records_.size()) {
      const Record& record = records_[read_++];
      if (record.part != part_) continue;
      step_ = step_of(record);
      step_.closes_group = (part_ == Part::send || part_ == Part::receive) && --transfers_left_ == 0;
      return &step_;
    }
    if (part_ == Part::after) return nullptr;
    part_ = static_cast<Part>(static_cast<int>(part_) + 1);
    read_ = 0;
  }
}

Step StepWriter::step_of(const Record& record) const {
  const Operand* const first = operands_.data() + record.first;
  return {
      record.count, {first, record.sources}, {first + record.sources, record.destinations}, record.finishes};
}

void StepWriter::add_copy(Part part, Operand source, Operand destination, size_t count) {
  records_.push_back({count, static_cast<uint32_t>(operands_.size()), 1, 1, false, part});
  operands_.insert(operands_.end(), {source, destination});
  transfers_left_ += part == Part::send || part == Part::receive;
}

Operand StepWriter::spare(size_t count, Operand room) {
  room.place = Place::scratch;
  room.offset = spare_start_ + spare_used_;
  spare_used_ += round_up(room.bytes(count, collective_.type), 16);
  return room;
}

// Only the rank's own contribution can be narrower than the others.
void StepWriter::widen_sources(const Record& record) {
  if (step_of(record).has_wire() || !std::ranges::any_of(step_of(record).sources, &Operand::wide)) return;
  for (size_t index = record.first; index < record.first + record.sources; ++index) {
    if (operands_[index].wide) continue;
    const Operand widened = spare(record.count, {.wide = true});
    add_copy(Part::after, operands_[index], widened, record.count);
    operands_[index] = widened;
  }
}

// The all-pairs pattern's steps either send or receive, never both.
void StepWriter::split_for_round(const Record& record) {
  const bool is_copy = step_of(record).is_copy(collective_.op);
  const size_t first_destination = record.first + record.sources;
  Operand source = operands_[record.first];
  const Operand destination = operands_[first_destination];
  if (destination.is_link()) {
    if (!is_copy) {
      const Operand scaled = spare(record.count, destination);
      add_copy(Part::before, source, scaled, record.count);
      source = scaled;
    }
    for (size_t index = 0; index < record.destinations; ++index)
      add_copy(Part::send, source, operands_[first_destination + index], record.count);
  } else if (is_copy && source.is_link()) {
    add_copy(Part::receive, source, destination, record.count);
  } else {
    for (size_t index = record.first; index < first_destination; ++index) {
      if (!operands_[index].is_link()) continue;
      const Operand received = spare(record.count, operands_[index]);
      add_copy(Part::receive, operands_[index], received, record.count);
      operands_[index] = received;
    }
    records_.push_back(record);
  }
}

}  // namespace weft
