#include "runtime/host/exchange.h"

#include "runtime/monitor/call_log.h"

namespace weft::host {

void Exchange::line_up() {
  tickets_.reserve(unfinished_ = unstarted_.size());  // the lines point at them
  for (const Transfer& transfer : std::exchange(unstarted_, {})) {
    TransferDesk::Peer& peer = desk_.peers[transfer.peer()];
    TransferDesk::Line& line = peer.lines[transfer.sends()];
    const CallId id{++line.started, transfer.collective, Channel::host_transfers};
    tickets_.push_back({{desk_.roster, desk_.links, desk_.detector, transfer, id}, *this, peer, line});
    if (line.is_abandoned) continue;
    log_call(desk_.roster, id, control::kDirect, label_);
    desk_.tallies.row(transfer.collective.kind, control::kDirect, false).add(transfer.bytes(), 0);
    Ticket& ticket = tickets_.back();
    Ticket* const previous = std::exchange(line.last, &ticket);
    previous != nullptr ? void(previous->next = &ticket) : give_turn(ticket);
  }
}

void Exchange::give_turn(Ticket& ticket) {
  ticket.line.first = &ticket;
  record(ticket);
  first_in_line_.push_back(&ticket);
}

void Exchange::record(Ticket& ticket) const {
  const Transfer& transfer = ticket.cursor.transfer();
  ticket.record =
      desk_.records.enter(transfer.sends() ? control::Side::send : control::Side::receive,
                          ticket.cursor.call().sequence, transfer.collective, transfer.peer(), label_);
}

Progress Exchange::advance() {
  if (!unstarted_.empty()) line_up();
  bool moved = false;
  for (size_t index = 0; index < first_in_line_.size();) {
    Ticket& ticket = *first_in_line_[index];
    if (ticket.cursor.advance()) {
      moved = true;
      ++ticket.peer.moves;
    }
    if (!ticket.cursor.done()) {
      ++index;
      continue;
    }
    desk_.records.complete(ticket.record);
    --unfinished_;
    first_in_line_[index] = first_in_line_.back();
    first_in_line_.pop_back();
    if (Ticket* const next = ticket.next) {
      next->owner.give_turn(*next);
      desk_.engine.resume(next->owner);
    } else {
      ticket.line.first = ticket.line.last = nullptr;
    }
  }
  return unfinished_ == 0 ? Progress::done : moved ? Progress::moved : Progress::stalled;
}

// To wait for a transfer is to wait for the first in its line, and any traffic with that peer shows that it
// is at work.
void Exchange::examine(Deadline& stall) {
  if (last_in_line_.empty()) {
    for (Ticket& ticket : tickets_) {
      if (!ticket.cursor.done() && (ticket.next == nullptr || &ticket.next->owner != this))
        last_in_line_.push_back(&ticket);
    }
  }
  std::erase_if(last_in_line_,
                [](const Ticket* last) { return last->cursor.done() || last->line.is_abandoned; });
  uint64_t moves = 0;
  for (const Ticket* const last : last_in_line_) moves += last->peer.moves;
  if (std::exchange(moves_seen_, moves) != moves) stall = Deadline(stall.limit());
  for (const Ticket* const last : last_in_line_) examine(*last->line.first, stall);
}

void Exchange::examine(Ticket& first, Deadline& stall) const {
  if (!desk_.records.holds(first.record)) record(first);  // other peers' transfers have pushed it out
  desk_.records.note_wait(first.record, stall.waited());
  first.cursor.examine(stall);
}

void Exchange::end_wait() {
  for (const Ticket* const last : last_in_line_) {
    if (last->line.first != nullptr) desk_.records.end_wait(last->line.first->record);
  }
}

bool Exchange::examine_at_shutdown(Deadline& stall) {
  bool is_needed = false;
  for (Ticket* const ticket : first_in_line_) {
    if (!ticket->cursor.transfer().sends() && ticket->cursor.moved() == 0) continue;
    is_needed = true;
    examine(*ticket, stall);
  }
  return is_needed;
}

// All exchanges are abandoned together, and one that comes after that must not find them in its line.
void Exchange::abandon() noexcept {
  for (Ticket& ticket : tickets_) {
    ticket.line = {.is_abandoned = true};
    ticket.cursor.abandon();
  }
}

}  // namespace weft::host
