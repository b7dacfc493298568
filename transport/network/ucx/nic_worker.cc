#include "transport/network/ucx/nic_worker.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "transport/network/descriptors.h"
#include "transport/network/locked_memory.h"

namespace weft::network {
namespace {

constexpr unsigned kHandlerId = 0;

bool can_close(const NicWorker::Endpoint& endpoint) {
  return endpoint.has_answered || !endpoint.failure.empty() || endpoint.nic.device().medium != Medium::rdma ||
         endpoint.nic.ucx().can_give_up_connecting();
}

}  // namespace

NicWorker::NicWorker(Device device, MessagePool& pool)
    : device_(std::move(device)), pool_(pool), context_(UcxContext::of(device_)) {
  // One at a time, so that the listener that appears is this worker's.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (device_.medium == Medium::rdma) require_lockable_memory();
  const std::vector<int> before = sockets_listening_on(device_.address);
  create_worker();
  std::ranges::set_difference(sockets_listening_on(device_.address), before, std::back_inserter(listeners_));
}

void NicWorker::create_worker() {
  worker_ = std::make_unique<Worker>(context_.handle);
  auto* const worker = worker_->get();
  const UcxLog log;
  const ucp_am_handler_param_t handler{
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                    UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
      .id = kHandlerId,
      .flags = UCP_AM_FLAG_WHOLE_MSG,
      .cb = on_message,
      .arg = this};
  log.check(ucx_.ucp_worker_set_am_recv_handler(worker, &handler), "set UCX's message handler");
  log.check(ucx_.ucp_worker_get_efd(worker, &fd_), "get UCX's event descriptor");
}

NicWorker::~NicWorker() {
  const UcxLog unheard;  // of the messages that are dropped here
  std::vector<ucp_ep_h> closable;
  for (const Endpoint& endpoint : endpoints_) {
    if (endpoint.handle != nullptr && can_close(endpoint)) closable.push_back(endpoint.handle);
  }
  worker_->close_at_once(closable);
  // A leak is better than an abort. Without progress(), the worker calls none of our callbacks.
  if (!std::ranges::all_of(endpoints_, can_close)) worker_->leak();
  worker_.reset();
}

void NicWorker::close_sockets() const {
  for (const int socket : sockets_watched_by(fd_)) ::close(socket);
  for (const int socket : listeners_) ::close(socket);
}

NicWorker::Endpoint& NicWorker::connect(int peer, const std::string& address) {
  Endpoint& endpoint = endpoints_.emplace_back(Endpoint{*this, peer});
  const auto on_error = [](void* argument, ucp_ep_h, ucs_status_t status) noexcept {
    Endpoint& failed = *static_cast<Endpoint*>(argument);
    failed.nic.mark_failed(failed, failed.nic.ucx_.ucs_status_string(status));
  };
  const UcxLog log;
  const ucs_status_t status = worker_->connect(address, {on_error, &endpoint}, endpoint.handle);
  if (status != UCS_OK) {
    endpoint.handle = nullptr;
    mark_failed(endpoint, log.lines.empty() ? ucx_.ucs_status_string(status) : log.lines.front());
  } else if (device_.medium != Medium::rdma && !ucx_.can_send_while_connecting()) {
    hold_until_connected(endpoint);
  }
  return endpoint;
}

// A flush ends once the socket is up, or has failed.
void NicWorker::hold_until_connected(Endpoint& endpoint) {
  connected_.reserve(endpoints_.size());  // the callback must not throw
  ucp_request_param_t request{.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                              .user_data = &endpoint};
  request.cb.send = [](void* handle, ucs_status_t, void* argument) noexcept {
    Endpoint& flushed = *static_cast<Endpoint*>(argument);
    flushed.nic.connected_.push_back(&flushed);
    flushed.nic.ucx_.ucp_request_free(handle);
  };
  endpoint.holds_messages = UCS_PTR_IS_PTR(ucx_.ucp_ep_flush_nbx(endpoint.handle, &request));
}

void NicWorker::send_held_messages() {
  while (!connected_.empty()) {
    Endpoint& endpoint = *connected_.back();
    connected_.pop_back();
    endpoint.holds_messages = false;
    while (!endpoint.held.empty()) {
      awaited_sends_ -= endpoint.held.front().is_awaited();
      send(endpoint, endpoint.held);
    }
  }
}

void NicWorker::mark_failed(Endpoint& endpoint, std::string reason) {
  if (!endpoint.failure.empty()) return;
  endpoint.failure = std::move(reason);
  troubled_peers_.push_back(endpoint.peer);
}

ucp_request_param_t NicWorker::request_for(Message& message) {
  message.nic = this;
  // Naming the memory's type keeps UCX from hooking CUDA's allocator to find it out.
  ucp_request_param_t request{.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                              UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                              .user_data = &message,
                              .memory_type = UCS_MEMORY_TYPE_HOST};
  if (device_.medium != Medium::rdma || message.bytes < kRegisterFromBytes) return request;

  if (!message.registration) {
    message.registration =
        register_memory(context_.handle, {message.payload.get(), message.capacity}, UCS_MEMORY_TYPE_HOST);
  }
  request.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  request.memh = static_cast<ucp_mem_h>(message.registration.get());
  return request;
}

void NicWorker::send(Endpoint& endpoint, Messages& messages) {
  Message& message = messages.front();
  if (!endpoint.failure.empty()) return pool_.give(message, messages);
  if (endpoint.holds_messages) {
    awaited_sends_ += message.is_awaited();
    return endpoint.held.splice(endpoint.held.end(), messages, message.self);
  }
  ucp_request_param_t request = request_for(message);
  // A send fails only with its endpoint, whose handler reports it.
  request.cb.send = [](void* handle, ucs_status_t, void* argument) noexcept {
    Message& sent = *static_cast<Message*>(argument);
    NicWorker& nic = *static_cast<NicWorker*>(sent.nic);
    nic.finish_send(sent);
    nic.ucx_.ucp_request_free(handle);
  };
  sending_.splice(sending_.end(), messages, message.self);
  awaited_sends_ += message.is_awaited();

  const UcxLog unheard;
  void* const result = ucx_.ucp_am_send_nbx(endpoint.handle, kHandlerId, &message.header, sizeof(Header),
                                            message.payload.get(), message.bytes, &request);
  if (UCS_PTR_IS_PTR(result)) return;
  finish_send(message);
  if (UCS_PTR_IS_ERR(result)) mark_failed(endpoint, ucx_.ucs_status_string(UCS_PTR_STATUS(result)));
}

void NicWorker::finish_send(Message& message) {
  awaited_sends_ -= message.is_awaited();
  pool_.give(message, sending_);
}

ucs_status_t NicWorker::on_message(void* self, const void* header, size_t header_bytes, void* data,
                                   size_t bytes, const ucp_am_recv_param_t* param) {
  NicWorker& nic = *static_cast<NicWorker*>(self);
  if (header_bytes != sizeof(Header) || bytes > NetworkLinks::kMaxMessageBytes) return UCS_OK;
  const bool is_at_sender = (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
  try {
    Message& message = nic.pool_.take(bytes, is_at_sender ? nic.fetching_ : nic.arrived_);
    std::memcpy(&message.header, header, sizeof(Header));
    if (is_at_sender) {
      nic.fetch(message, data);
      return UCS_INPROGRESS;
    }
    if (bytes != 0) std::memcpy(message.payload.get(), data, bytes);
  } catch (...) {
    nic.callback_failure_ = std::current_exception();
  }
  return UCS_OK;
}

void NicWorker::fetch(Message& message, void* descriptor) {
  ucp_request_param_t request = request_for(message);
  request.cb.recv_am = [](void* handle, ucs_status_t status, size_t, void* argument) noexcept {
    Message& fetched = *static_cast<Message*>(argument);
    NicWorker& nic = *static_cast<NicWorker*>(fetched.nic);
    nic.finish_fetch(fetched, status);
    nic.ucx_.ucp_request_free(handle);
  };
  void* const result =
      ucx_.ucp_am_recv_data_nbx(worker_->get(), descriptor, message.payload.get(), message.bytes, &request);
  if (!UCS_PTR_IS_PTR(result)) finish_fetch(message, UCS_PTR_STATUS(result));
}

void NicWorker::finish_fetch(Message& message, ucs_status_t status) {
  if (status == UCS_OK) return arrived_.splice(arrived_.end(), fetching_, message.self);
  for (Endpoint& endpoint : endpoints_) {
    if (endpoint.peer == message.header.source) mark_failed(endpoint, ucx_.ucs_status_string(status));
  }
  pool_.give(message, fetching_);
}

bool NicWorker::progress() {
  const UcxLog unheard;  // of routes that lead nowhere and peers that died, which the owner reports better
  const bool moved = ucx_.ucp_worker_progress(worker_->get()) != 0;
  if (callback_failure_) std::rethrow_exception(std::exchange(callback_failure_, nullptr));
  send_held_messages();
  return moved;
}

bool NicWorker::arm() { return ucx_.ucp_worker_arm(worker_->get()) == UCS_OK; }

}  // namespace weft::network
