// What rank 0 and the other ranks of a rendezvous say to each other, after the network's own handshake.
#pragma once

#include "runtime/bootstrap/rendezvous/rendezvous.h"
#include "transport/network/tcp/handshake.h"

namespace weft::rendezvous_wire {

// A rank that gives up says why, or rank 0 would take it for the culprit.
using ToRoot = std::variant<control::Entry, control::Verdict>;
// If the next does not follow in time, rank 0 itself has fallen silent.
struct Report {
  Absentees absent;
  double seconds_to_next = 0;

  WEFT_FIELDS(Report, absent, seconds_to_next)
};
// The answer; meanwhile, who is still missing; or the end.
using FromRoot = std::variant<std::string, Report, control::Verdict>;

template <class Message>
std::string framed(const Message& message) {
  return encoded(encoded(message));
}

// Whoever can read the store still lacks the user's part.
inline network::LinkKey key_of(const Noticeboard::Record& record) {
  return network::LinkKey(record.secret.str() + process_settings().token);
}

// For the ranks of rank 0's own host, which may have no network at all. It is in the abstract namespace.
inline std::string local_name(const network::LinkKey& key) {
  return fmt::format("weft-rendezvous-{:016x}", key.id());
}

std::unique_ptr<Bootstrap> make_root(std::unique_ptr<Noticeboard> board, int size);
std::unique_ptr<Bootstrap> make_guest(std::unique_ptr<Noticeboard> board, int rank, int size);

}  // namespace weft::rendezvous_wire
