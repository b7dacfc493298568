// The two ends of the control plane. Each has a thread of its own, so sending never blocks. Both prove that
// they hold the job's token before a message passes, and all is encrypted. When a connection breaks, the
// agent's end dials again, and the stream goes on with nothing lost or doubled.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "launcher/messages.h"

namespace weft::launcher {

// Both ends send one this often, but for the idle streams of a job of many hosts.
Seconds heartbeat_period();

// The time for which a stream has no connection.
struct Outage {
  bool began_in_silence = false;  // else the connection was closed, as when a process dies
  Seconds unnoticed{};
  Deadline noticed{kLongestTimeout};

  Seconds length() const { return unnoticed + noticed.waited(); }
};
struct Reconnected {};

// The last thing that a stream delivers.
struct Hangup {
  std::string reason;
};

// The coordinator's end. It never ends a stream itself: how long an outage may last is for its owner to say.
class Hub {
 public:
  struct Options {
    std::string listen;  // port 0 takes a free one
    bool port_is_reserved = false;
    std::string token;
    std::string tls;  // as WEFT_TLS
  };
  struct Arrival {
    int stream;
    std::variant<Upward, Outage, Reconnected, Hangup> content;
  };

  static std::unique_ptr<Hub> open(const Options& options);
  Hub() = default;
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;
  virtual ~Hub() = default;

  virtual int port() const = 0;
  // Readable while take() has something.
  virtual int fd() const = 0;
  virtual std::vector<Arrival> take() = 0;
  // From any thread. A message for a stream that has ended is dropped.
  virtual void send(int stream, const Downward& message) = 0;
};

// An agent's end. It hangs up when the coordinator has ended: at once if that was on this host, and otherwise
// when its port has refused connections for WEFT_HOST_TIMEOUT. While nothing answers, it goes on dialling.
class Line {
 public:
  struct Options {
    // Asked until it gives addresses, and the coordinator answers at one of them.
    std::function<Contact()> find;
    // For that first answer. A host that takes connections gets until WEFT_TIMEOUT to complete one.
    Seconds patience{};
    std::string tls;
    bool redials = true;
  };
  using Arrival = std::variant<Downward, Hangup>;
  struct State {
    Seconds silence{};  // since the coordinator's last word; a suspended one keeps its connection
    std::optional<Outage> outage;
    bool is_refused = false;  // its host answers, but it does not listen
  };

  // Returns at once. Messages wait until the coordinator has been reached.
  static std::unique_ptr<Line> dial(Options options);
  Line() = default;
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  virtual ~Line() = default;

  virtual int fd() const = 0;
  virtual std::vector<Arrival> take() = 0;
  virtual void send(const Upward& message) = 0;
  virtual State state() = 0;
  // Ends the stream. Waits at most `limit`, and says whether it has ended; it may be asked again. The
  // coordinator has then read everything, unless it has gone.
  virtual bool close(Seconds limit) = 0;
};

}  // namespace weft::launcher
