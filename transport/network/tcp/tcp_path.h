// A path over a plain socket. Until the other end has proved that it holds the job's key, only the
// handshake's few bytes are read.
#pragma once

#include <exception>

#include "transport/network/routes/net_address.h"
#include "transport/network/tcp/handshake.h"
#include "transport/network/tcp/message_stream.h"
#include "transport/network/tcp/private_socket.h"

namespace weft::network {

class Sockets;

class TcpPath final : public Path {
 public:
  struct Target {
    std::optional<IpAddress> source;
    IpAddress address;
    uint16_t port;
    uint64_t endpoint;
    LinkKey key;
    Seconds connect_limit;
  };

  // Starts to connect. Messages can be sent at once. The owner moves the path on from `greeting`.
  TcpPath(Sockets& sockets, PathOwner& path_owner, const Target& target);
  // For a socket that a listener has accepted.
  TcpPath(Sockets& sockets, PathOwner& path_owner, FileDescriptor accepted);
  ~TcpPath() override;

  void send(MessageRef message, uint32_t confirmed) override;
  bool is_sending(uint32_t sequence) const override { return writer_.holds(sequence); }
  void close(Fault why) override;
  void check() override;
  Gauge gauge() override;

  // The one that has been proved.
  const LinkKey& key() const;

  // The rest is for Sockets.
  bool is_proved() const { return step_ == Step::messages; }
  void shake_hands();
  // These two may run at once, and on any thread. conclude() follows on the caller's.
  void read() noexcept;
  void write() noexcept;
  void conclude();
  bool has_output() const { return !writer_.is_empty(); }
  bool has_large_input() const { return reader_.has_large_messages(); }

 private:
  enum class Step { connect, challenge, proof, response, key, messages };

  void start(uint32_t events);
  void close_for(int error);
  void watch(uint32_t events);
  // True once `part` is whole.
  template <class T>
  bool receive(T& part);
  template <class T>
  void transmit(const T& part);
  void answer_challenge();
  void check_response();
  void finish_handshake();

  Sockets& sockets_;
  PrivateSocket socket_;
  uint32_t watched_ = 0;

  Step step_;
  std::optional<Target> target_;
  Challenge challenge_;
  Response response_;
  Proof proof_{};
  size_t received_ = 0;  // of the handshake's present part

  StreamWriter writer_;
  StreamReader reader_;
  StreamReader::Result read_result_ = StreamReader::Result::more_later;
  std::exception_ptr read_failure_;
  int write_error_ = 0;
  std::optional<Deadline> unanswered_;  // since TCP was first seen to repeat itself
  // At the last gauge().
  uint32_t retransmissions_ = 0;
  uint64_t busy_us_ = 0;
  uint64_t peer_is_full_us_ = 0;
};

}  // namespace weft::network
