// Says why a call on one host cannot go on, from the mailboxes and the status page.
#pragma once

#include "runtime/host/kernels/mailboxes.h"
#include "runtime/monitor/verdict.h"

namespace weft::host {

class MailboxCheck {
 public:
  MailboxCheck(Health& health, const Mailboxes& mailboxes) : health_(health), mailboxes_(mailboxes) {}

  // For a call that has seen a difference. It returns while more ranks have to arrive to tell who is odd.
  void throw_mismatch() const;
  // The watchdog's round. It finds a difference that no call looks at, and ends the wait for more ranks.
  void watch();
  // As the communicator ends, when no call is left to fail.
  void warn_of_mismatch() const;

  // Throws a verdict if the wait cannot end well.
  void examine(const CallId& call, Deadline& stall) const;
  void throw_if_a_peer_left(const CallId& call) const;

 private:
  std::optional<Mailboxes::Difference> first_difference() const;
  Failure verdict_on(const Mailboxes::Difference& difference) const;
  CallId recorded(uint64_t sequence, const CallId& otherwise) const;

  Health& health_;
  const Mailboxes& mailboxes_;
  std::optional<Deadline> patience_;  // the watchdog's
  std::atomic<bool> has_recorded_ = false;
};

}  // namespace weft::host
