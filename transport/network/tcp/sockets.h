// An endpoint's listener, and the set that drives all its sockets.
#pragma once

#include <map>

#include "support/socket/poller.h"
#include "transport/network/messages/message_pool.h"
#include "transport/network/tcp/io_threads.h"
#include "transport/network/tcp/tcp_path.h"

namespace weft::network {

class Sockets final : PathOwner {
 public:
  // Listens on the interfaces of `address`, and enters the port there.
  Sockets(const NetworkOptions& options, NetAddress& address, MessagePool& pool);
  Sockets(const Sockets&) = delete;
  Sockets& operator=(const Sockets&) = delete;
  ~Sockets();

  // Callers who hold it are let in from now on.
  const LinkKey& add_key(std::string_view secret);

  // True if anything moved. Large messages leave only now.
  bool progress();
  // Turns away the callers that have had their time.
  void tick();
  // A caller that has proved itself, and whose first message has arrived. Null if there is none.
  std::unique_ptr<TcpPath> take_caller();
  // Readable when progress() has work.
  int fd() const { return poller_.fd(); }
  bool has_waiting_writes() const { return !to_write_.empty(); }

  // For its paths.
  uint64_t endpoint() const { return address_.id(); }
  Seconds host_timeout() const { return options_.host_timeout; }
  bool has_checksums() const { return options_.checksums != Checksums::off; }
  const LinkKey* key(uint64_t id) const;
  std::mutex& pool_mutex() { return pool_mutex_; }
  void watch(TcpPath& path, int socket, uint32_t events, bool is_new);
  void write_later(TcpPath& path) { to_write_.push_back(&path); }
  void forget(TcpPath& path, int socket);

 private:
  MessageRef room_for(const Header& header) override { return pool_.take(header); }
  void unsettle() override {}

  void accept_callers();
  void listen_for_callers(bool is_on);
  void transfer();

  const NetworkOptions& options_;
  const NetAddress& address_;
  MessagePool& pool_;
  std::mutex pool_mutex_;
  Poller poller_;
  PrivateSocket listener_;
  bool is_listening_ = true;
  std::map<uint64_t, LinkKey> keys_;
  std::vector<TcpPath*> to_read_;
  std::vector<TcpPath*> to_write_;
  std::vector<TcpPath*> to_conclude_;
  IoThreads threads_;
  std::vector<std::unique_ptr<TcpPath>> callers_;  // the oldest first
};

}  // namespace weft::network
