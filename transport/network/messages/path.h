// One connection to another process: a socket, or a UCX endpoint. It may break at any time, and lose what it
// holds; the Peer sends that again on another.
#pragma once

#include <string>

#include "support/traffic.h"
#include "transport/network/messages/message.h"

namespace weft::network {

// What a path needs of the one that it leads to.
class PathOwner {
 public:
  // For a message that is about to arrive. Null if it has come before, and need only be passed over.
  virtual MessageRef room_for(const Header& header) = 0;
  // The path has messages, or has changed its state.
  virtual void unsettle() = 0;

 protected:
  ~PathOwner() = default;
};

class Path {
 public:
  enum class State {
    connecting,
    greeting,  // the other host has answered, but not yet the process, which may be busy
    up,
    broken,
  };
  struct Fault {
    enum class Kind {
      other,
      refused,  // the process is not, or no longer, at that address
      damage,   // a checksum was wrong
    };
    static Fault damaged() { return {"a message arrived damaged", Kind::damage}; }

    std::string text;  // empty if the path was closed on purpose
    Kind kind = Kind::other;
  };

  // What has happened on it since the last look.
  struct Gauge {
    uint64_t retries = 0;
    Seconds busy{};              // with large messages on their way, or longer
    bool is_backlogged = false;  // they are waiting for the network, and for neither process
  };

  Path() = default;
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  virtual ~Path() = default;

  // `confirmed` goes into the header.
  virtual void send(MessageRef message, uint32_t confirmed) = 0;
  // Whether a message up to `sequence` still needs progress() here in order to leave.
  virtual bool is_sending(uint32_t sequence) const = 0;
  // Afterwards it neither reads nor writes any message.
  virtual void close(Fault why) = 0;
  // Closes it if the other host has stopped taking bytes. It costs a system call.
  virtual void check() {}
  // It may cost a system call.
  virtual Gauge gauge() { return {}; }

  bool is_up() const { return state == State::up; }
  bool is_broken() const { return state == State::broken; }

  State state = State::connecting;
  Fault fault;
  bool is_ucx = false;
  std::vector<MessageRef> arrived;  // for the owner to take
  PathOwner* owner = nullptr;

  // The owner's notes.
  size_t route = 0;
  bool was_dialled = false;  // by this side
  bool was_up = false;
  uint64_t* sent_bytes = nullptr;
  NetworkFlow flow;  // since it was last reported, without its names
  uint64_t bytes_gauged = 0;
  bool was_backlogged = false;
  Deadline age{kLongestTimeout};
};

}  // namespace weft::network
