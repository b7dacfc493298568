// Finding one's way to a listener on another host. An address is "name:port", "10.0.0.1:port" or
// "[fd00::1]:port".
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "support/deadline.h"
#include "support/file_descriptor.h"

namespace weft {

struct HostAndPort {
  std::string host;
  int port = 0;
};
// Throws ErrorCode::invalid_argument.
HostAndPort parse_address(std::string_view address);
std::string format_address(std::string_view host, int port);
bool is_loopback(std::string_view host);
// Whether the numeric address leads to this host.
bool is_own_address(std::string_view address);
bool is_loopback_down();
// With loopback down, a host cannot reach its own addresses. A local socket of this abstract name then stands
// in for one of those, and the Dialler calls it. Unset otherwise.
std::optional<std::string> stand_in_for(std::string_view address);

// What to listen on, and what to tell those who are to connect.
std::string listen_address(int port, bool loopback_only);
// With commas between them. Which of this host's addresses another can reach is for that host to find out.
std::string advertised_addresses(int port, bool loopback_only);

// Keeps a free port for a listener of this user's that will set SO_REUSEPORT. So an address can be handed out
// before the process that serves it has started.
class ReservedPort {
 public:
  explicit ReservedPort(bool loopback_only);
  int number() const { return number_; }

 private:
  FileDescriptor socket_;
  int number_ = 0;
};

struct Connection {
  FileDescriptor socket;  // non-blocking
  std::string address;    // numeric
};

// Tries all the addresses at once. Those that this host has too, as with a container bridge on every host,
// are tried only if there are no others.
class Dialler {
 public:
  // Without a socket, the address's host has refused the connection.
  using Answer = Connection;

  // It leaves out the numeric addresses in `known`.
  explicit Dialler(std::string_view addresses, const std::set<std::string>& known = {});

  // The answers that have come since the last call. It waits at most `limit` for one.
  std::vector<Answer> take(Seconds limit);
  bool is_over() const { return calls_.empty(); }

 private:
  struct Call {
    Connection connection;
    int error = 0;  // of connect() itself
  };
  std::vector<Call> calls_;
};

// The first address that answers.
std::optional<Connection> connect_to_any(std::string_view addresses, Seconds limit);

}  // namespace weft
