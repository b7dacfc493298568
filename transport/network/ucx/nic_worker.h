// A UCX worker on one device, with its paths. UCX lets us choose the device for a peer only by giving each
// its own worker.
#pragma once

#include <exception>
#include <list>
#include <unordered_map>

#include "transport/network/ucx/ucx_context.h"
#include "transport/network/ucx/ucx_nics.h"
#include "transport/network/ucx/worker.h"

namespace weft::network {

class NicWorker {
 public:
  // Throws with UCX's reason if the device cannot be used.
  NicWorker(const UcxPort& port, const NetworkOptions& options, MessagePool& pool);
  NicWorker(const NicWorker&) = delete;
  NicWorker& operator=(const NicWorker&) = delete;
  // After its paths.
  ~NicWorker();

  std::unique_ptr<UcxPath> make_path(uint64_t id, PathOwner& owner);
  bool progress();
  bool arm(std::vector<pollfd>& watched);
  bool has_events() const { return port_.has_events; }
  const std::vector<std::string>& remarks() const { return worker_->remarks(); }

 private:
  class Endpoint;

  // The active message's header. Its data is the body.
  struct Envelope {
    uint64_t path;
    Header header;
    std::array<std::byte, NetworkLink::kLabelBytes> label;
  };
  // A send or a fetch that UCX has not finished.
  struct Request {
    NicWorker* nic = nullptr;
    std::list<Request>::iterator self;
    Endpoint* path = nullptr;  // null once that is closed
    MessageRef message;
    std::shared_ptr<void> registration;
    bool is_send = false;
    Envelope envelope{};
  };

  static ucs_status_t on_message(void* self, const void* header, size_t header_bytes, void* data,
                                 size_t bytes, const ucp_am_recv_param_t* param);
  void start();
  void restart();
  bool receive(const Envelope& envelope, void* data, bool is_at_sender);
  void send(Endpoint& path, MessageRef message, uint32_t confirmed);
  Request& begin(Endpoint& path, MessageRef message, bool is_send, ucp_request_param_t& parameters);
  std::shared_ptr<void> registration_of(Message& message);
  void finish(Request& request, ucs_status_t status) noexcept;
  void arrive(Endpoint& path, MessageRef message);
  void release(Endpoint& path);

  const Ucx& ucx_ = Ucx::get();
  UcxPort port_;
  bool has_checksums_;
  MessagePool& pool_;
  ucp_context_h context_;
  std::list<Request> requests_;
  std::list<Request> spare_requests_;
  std::unordered_map<uint64_t, Endpoint*> paths_;
  bool has_failed_paths_ = false;
  bool has_unclosed_endpoints_ = false;
  std::unique_ptr<Worker> worker_;
  int fd_ = -1;
  std::exception_ptr callback_failure_;  // exceptions must not pass through UCX
};

}  // namespace weft::network
