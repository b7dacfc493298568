// A UCX worker on one device. UCX lets us choose the device for a peer only by giving each its own worker.
// Its callbacks merely file what has happened, for the owner to take after progress().
#pragma once

#include <exception>
#include <string>
#include <vector>

#include "transport/network/ucx/message_pool.h"
#include "transport/network/ucx/ucx_context.h"
#include "transport/network/ucx/worker.h"

namespace weft::network {

class NicWorker {
 public:
  struct Endpoint {
    NicWorker& nic;
    int peer;
    ucp_ep_h handle = nullptr;
    bool has_answered = false;
    std::string failure;  // empty while it works
    bool holds_messages = false;
    Messages held;
    Deadline age{kLongestTimeout};
    bool follows_a_quick_failure = false;
  };

  // Throws with UCX's reason if the device cannot be used.
  NicWorker(Device device, MessagePool& pool);
  NicWorker(const NicWorker&) = delete;
  NicWorker& operator=(const NicWorker&) = delete;
  ~NicWorker();

  const Ucx& ucx() const { return ucx_; }
  const Device& device() const { return device_; }
  std::atomic<Reputation>& reputation() const { return context_.reputation; }
  const Worker& worker() const { return *worker_; }

  // Does not block. The endpoint lasts as long as the NIC, since a peer would take its closing for death.
  Endpoint& connect(int peer, const std::string& address);
  // Takes the first of `messages`.
  void send(Endpoint& endpoint, Messages& messages);
  bool has_awaited_sends() const { return awaited_sends_ != 0; }

  bool progress();
  Messages& arrived() { return arrived_; }
  // The peers of the endpoints that have failed since the owner last emptied this.
  std::vector<int>& troubled_peers() { return troubled_peers_; }

  // False if there is work already. Otherwise fd() becomes readable when there is.
  bool arm();
  int fd() const { return fd_; }

  // For a forked child, which must neither use nor destroy the NIC afterwards.
  void close_sockets() const;

 private:
  static ucs_status_t on_message(void* self, const void* header, size_t header_bytes, void* data,
                                 size_t bytes, const ucp_am_recv_param_t* param);
  void create_worker();
  void hold_until_connected(Endpoint& endpoint);
  void send_held_messages();
  void fetch(Message& message, void* descriptor);
  void finish_fetch(Message& message, ucs_status_t status);
  void finish_send(Message& message);
  ucp_request_param_t request_for(Message& message);
  void mark_failed(Endpoint& endpoint, std::string reason);

  const Ucx& ucx_ = Ucx::get();
  Device device_;
  MessagePool& pool_;
  UcxContext& context_;
  Messages sending_;
  Messages fetching_;
  Messages arrived_;
  std::list<Endpoint> endpoints_;
  std::vector<Endpoint*> connected_;  // or failed, and still holding messages
  std::unique_ptr<Worker> worker_;
  int fd_ = -1;
  std::vector<int> listeners_;
  size_t awaited_sends_ = 0;
  std::vector<int> troubled_peers_;
  std::exception_ptr callback_failure_;  // exceptions must not pass through UCX
};

}  // namespace weft::network
