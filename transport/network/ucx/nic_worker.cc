#include "transport/network/ucx/nic_worker.h"

#include <algorithm>
#include <cstring>

#include "support/signals_blocked.h"
#include "transport/network/messages/crc32c.h"
#include "transport/network/ucx/locked_memory.h"

namespace weft::network {
namespace {

constexpr unsigned kHandlerId = 0;
constexpr Seconds kUcxConnectLimit{5};
constexpr Seconds kCancelLimit{0.2};

}  // namespace

class NicWorker::Endpoint final : public UcxPath {
 public:
  Endpoint(NicWorker& nic, uint64_t path_id, PathOwner& path_owner) : UcxPath(path_id), nic_(nic) {
    owner = &path_owner;
    is_ucx = true;
    state = State::greeting;
    nic.paths_.try_emplace(id, this);
  }
  ~Endpoint() override {
    if (!is_broken()) nic_.release(*this);
  }

  std::string worker_address() const override { return nic_.worker_->address(); }

  void connect(const std::string& worker) override {
    const auto on_error = [](void* argument, ucp_ep_h failed, ucs_status_t status) noexcept {
      for (const auto& [path_id, path] : static_cast<NicWorker*>(argument)->paths_) {
        if (path->handle == failed) path->note_failure(status);
      }
    };
    const UcxLog log;
    if (const ucs_status_t status = nic_.worker_->connect(worker, {on_error, &nic_}, handle);
        status != UCS_OK) {
      handle = nullptr;
      return close({log.lines.empty() ? nic_.ucx_.ucs_status_string(status) : log.lines.front()});
    }
    state = was_heard ? State::up : State::connecting;
    first_message_.emplace(kUcxConnectLimit);
    owner->unsettle();
    send(nic_.pool_.take(MessageKind::probe), 0);
  }

  void send(MessageRef message, uint32_t confirmed) override {
    if (handle != nullptr && !failure) nic_.send(*this, std::move(message), confirmed);
  }

  bool is_sending(uint32_t sequence) const override {
    return failure || (requests > 0 && std::ranges::any_of(nic_.requests_, [&](const Request& request) {
                         const Header& header = request.envelope.header;
                         return request.path == this && request.is_send && header.is_numbered() &&
                                !is_after(header.sequence, sequence);
                       }));
  }

  void close(Fault why) override {
    if (is_broken()) return;
    state = State::broken;
    fault = std::move(why);
    nic_.release(*this);
    owner->unsettle();
  }

  void check() override {
    if (state == State::connecting && first_message_ && first_message_->expired()) close({"no answer"});
  }

  // A fetch depends on the network alone, whereas a send also waits for its receiver.
  Gauge gauge() override {
    note_fetches(0);
    return {.busy = std::exchange(fetching_, {}), .is_backlogged = fetches_ > 0};
  }

  void note_fetches(int more) {
    const Clock::time_point now = Clock::now();
    if (fetches_ > 0) fetching_ += now - last_change_;
    last_change_ = now;
    fetches_ += more;
  }

  // From a callback, where it cannot be closed.
  void note_failure(Fault why) {
    if (!failure) failure = std::move(why);
    nic_.has_failed_paths_ = true;
  }
  void note_failure(ucs_status_t status) { note_failure({nic_.ucx_.ucs_status_string(status)}); }

  ucp_ep_h handle = nullptr;
  bool was_heard = false;
  int requests = 0;
  std::optional<Fault> failure;

 private:
  NicWorker& nic_;
  std::optional<Deadline> first_message_;
  int fetches_ = 0;
  Clock::time_point last_change_;
  Seconds fetching_{};
};

NicWorker::NicWorker(const UcxPort& port, const NetworkOptions& options, MessagePool& pool)
    : port_(port),
      has_checksums_(options.checksums >= (port.is_rdma ? Checksums::all : Checksums::tcp)),
      pool_(pool),
      context_(context_of(port, options)) {
  if (port.is_rdma) require_lockable_memory();
  start();
}

void NicWorker::start() {
  const SignalsBlocked blocked;  // UCX starts a thread
  worker_ = std::make_unique<Worker>(context_);
  const UcxLog log;
  const ucp_am_handler_param_t handler{
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                    UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
      .id = kHandlerId,
      .flags = UCP_AM_FLAG_WHOLE_MSG,
      .cb = on_message,
      .arg = this};
  log.check(ucx_.ucp_worker_set_am_recv_handler(worker_->get(), &handler), "set UCX's message handler");
  if (has_events()) log.check(ucx_.ucp_worker_get_efd(worker_->get(), &fd_), "get UCX's event descriptor");
}

NicWorker::~NicWorker() {
  const UcxLog unheard;  // of the messages that are dropped here
  // A leak is better than an abort. Without progress(), the worker calls none of our callbacks.
  if (has_unclosed_endpoints_ && worker_) worker_->leak();
  worker_.reset();
}

std::unique_ptr<UcxPath> NicWorker::make_path(uint64_t id, PathOwner& owner) {
  if (!worker_) start();
  return std::make_unique<Endpoint>(*this, id, owner);
}

// UCX pairs the two sides' endpoints by itself, so a fetch may run on another than the one that is closed
// here. If it writes to a caller's buffer, the whole worker has to go.
void NicWorker::release(Endpoint& path) {
  const UcxLog unheard;
  std::erase_if(paths_, [&](const auto& entry) { return entry.second == &path; });
  if (ucp_ep_h handle = std::exchange(path.handle, nullptr)) {
    if (path.was_heard || path.failure || !port_.is_rdma || ucx_.can_give_up_connecting()) {
      worker_->close_at_once({&handle, 1});
    } else {
      has_unclosed_endpoints_ = true;
    }
  }
  const auto is_on_loan = [&](const Request& request) {
    return request.path == &path && request.message->loan != nullptr;
  };
  for (const Deadline deadline(kCancelLimit); std::ranges::any_of(requests_, is_on_loan);) {
    deadline.expired() ? restart() : void(ucx_.ucp_worker_progress(worker_->get()));
  }
  for (Request& request : requests_) {
    if (request.path != &path) continue;
    request.path = nullptr;
    request.message->pinned_by = nullptr;
  }
}

// It starts again with its next path.
void NicWorker::restart() {
  std::vector<ucp_ep_h> handles;
  for (const auto& [id, path] : paths_) {
    if (path->handle != nullptr) handles.push_back(std::exchange(path->handle, nullptr));
    path->state = Path::State::broken;
    path->owner->unsettle();
  }
  paths_.clear();
  worker_->close_at_once(handles);
  worker_.reset();
  while (!requests_.empty()) finish(requests_.front(), UCS_ERR_CANCELED);
}

// A caller's buffer is registered whole, so that UCX's cache keeps it as one region for later calls.
std::shared_ptr<void> NicWorker::registration_of(Message& message) {
  const auto find_or_make = [&](Registrations& known, std::span<std::byte> region) {
    auto found = std::ranges::find(known, context_, &Registrations::value_type::first);
    if (found == known.end()) {
      found = known.insert(found, {context_, nullptr});
      found->second = register_memory(context_, region, UCS_MEMORY_TYPE_HOST);
    }
    return found->second;
  };
  // An old UCX cannot always be made to let go of memory.
  if (message.loan != nullptr && ucx_.can_give_up_connecting()) {
    for (auto& [bytes, known] : message.loan->buffers) {
      if (message.body < bytes.data() ||
          message.body + message.header.body_bytes() > bytes.data() + bytes.size())
        continue;
      try {
        if (auto registration = find_or_make(known, bytes)) return registration;
      } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): it cannot be pinned, and is copied
      }
    }
  }
  message.repay();
  return find_or_make(message.registrations, {message.payload.get(), message.capacity});
}

NicWorker::Request& NicWorker::begin(Endpoint& path, MessageRef message, bool is_send,
                                     ucp_request_param_t& parameters) {
  // Naming the memory's type keeps UCX from asking CUDA.
  parameters.op_attr_mask |=
      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  std::shared_ptr<void> registration;
  if (port_.is_rdma && message->header.body_bytes() >= MessagePool::kRegisterFromBytes) {
    registration = registration_of(*message);
    parameters.memh = static_cast<ucp_mem_h>(registration.get());
    if (parameters.memh != nullptr) parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  }
  if (spare_requests_.empty()) spare_requests_.emplace_back();
  requests_.splice(requests_.begin(), spare_requests_, spare_requests_.begin());
  message->pinned_by = &path;
  ++path.requests;
  if (!is_send) path.note_fetches(1);
  parameters.user_data = &requests_.front();
  return requests_.front() = {this,   requests_.begin(), &path, std::move(message), std::move(registration),
                              is_send};
}

void NicWorker::finish(Request& request, ucs_status_t status) noexcept try {
  Endpoint* const path = request.path;
  MessageRef message = std::move(request.message);
  request.registration.reset();
  spare_requests_.splice(spare_requests_.begin(), requests_, request.self);
  if (path == nullptr) return;
  message->pinned_by = nullptr;
  --path->requests;
  if (!request.is_send) path->note_fetches(-1);
  if (path->is_broken() || !paths_.contains(path->id)) return;
  if (status != UCS_OK) return path->note_failure(status);
  if (!request.is_send) arrive(*path, std::move(message));
} catch (...) {
  callback_failure_ = std::current_exception();
}

void NicWorker::send(Endpoint& path, MessageRef message, uint32_t confirmed) {
  // Only a rendezvous lets the receiver choose where the body goes.
  ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = message->header.is_large() ? uint32_t{UCP_AM_SEND_FLAG_RNDV} : 0U};
  parameters.cb.send = [](void* handle, ucs_status_t status, void* argument) noexcept {
    Request& sent = *static_cast<Request*>(argument);
    sent.nic->ucx_.ucp_request_free(handle);
    sent.nic->finish(sent, status);
  };
  Request& request = begin(path, std::move(message), true, parameters);
  Message& sent = *request.message;
  Envelope& envelope = request.envelope = {path.id, sent.header};
  envelope.header.confirmed = confirmed;
  seal(envelope.header, sent, has_checksums_);
  std::memcpy(envelope.label.data(), sent.payload.get(), sent.header.label_bytes());

  const UcxLog unheard;
  void* const result = ucx_.ucp_am_send_nbx(path.handle, kHandlerId, &envelope, sizeof envelope, sent.body,
                                            sent.header.body_bytes(), &parameters);
  if (!UCS_PTR_IS_PTR(result)) finish(request, UCS_PTR_STATUS(result));
}

ucs_status_t NicWorker::on_message(void* self, const void* header, size_t header_bytes, void* data,
                                   size_t bytes, const ucp_am_recv_param_t* param) {
  NicWorker& nic = *static_cast<NicWorker*>(self);
  Envelope envelope{};
  if (header_bytes != sizeof envelope) return UCS_OK;
  std::memcpy(&envelope, header, sizeof envelope);
  try {
    const auto path = nic.paths_.find(envelope.path);
    if (path == nic.paths_.end()) return UCS_OK;
    if (!is_intact(envelope.header) || bytes != envelope.header.body_bytes()) {
      path->second->note_failure(Path::Fault::damaged());
    } else if (nic.receive(envelope, data, (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0)) {
      return UCS_INPROGRESS;
    }
  } catch (...) {
    nic.callback_failure_ = std::current_exception();
  }
  return UCS_OK;
}

// True if it has begun to fetch the body.
bool NicWorker::receive(const Envelope& envelope, void* data, bool is_at_sender) {
  Endpoint& path = *paths_.at(envelope.path);
  MessageRef message = path.owner->room_for(envelope.header);
  if (!message) return false;
  const size_t body_bytes = envelope.header.body_bytes();
  std::memcpy(message->payload.get(), envelope.label.data(), envelope.header.label_bytes());
  if (!is_at_sender) {
    if (body_bytes != 0) std::memcpy(message->body, data, body_bytes);
    arrive(path, std::move(message));
    return false;
  }
  ucp_request_param_t parameters{};
  parameters.cb.recv_am = [](void* handle, ucs_status_t status, size_t, void* argument) noexcept {
    Request& fetched = *static_cast<Request*>(argument);
    fetched.nic->ucx_.ucp_request_free(handle);
    fetched.nic->finish(fetched, status);
  };
  Request& request = begin(path, std::move(message), false, parameters);
  void* const result =
      ucx_.ucp_am_recv_data_nbx(worker_->get(), data, request.message->body, body_bytes, &parameters);
  if (!UCS_PTR_IS_PTR(result)) finish(request, UCS_PTR_STATUS(result));
  return true;
}

void NicWorker::arrive(Endpoint& path, MessageRef message) {
  if (!is_intact(*message)) return path.note_failure(Path::Fault::damaged());
  path.was_heard = true;
  if (path.state == Path::State::connecting) path.state = Path::State::up;
  path.arrived.push_back(std::move(message));
  path.owner->unsettle();
}

bool NicWorker::progress() {
  if (!worker_) return false;
  const UcxLog unheard;  // of routes that lead nowhere and peers that died, which the owner reports better
  const bool moved = ucx_.ucp_worker_progress(worker_->get()) != 0;
  if (callback_failure_) std::rethrow_exception(std::exchange(callback_failure_, nullptr));
  while (std::exchange(has_failed_paths_, false)) {
    const auto failed =
        std::ranges::find_if(paths_, [](const auto& entry) { return entry.second->failure.has_value(); });
    if (failed == paths_.end()) break;
    has_failed_paths_ = true;
    failed->second->close(failed->second->failure.value_or(Path::Fault{}));
  }
  return moved;
}

bool NicWorker::arm(std::vector<pollfd>& watched) {
  if (!worker_ || !has_events()) return true;
  watched.push_back({.fd = fd_, .events = POLLIN});
  return !has_failed_paths_ && ucx_.ucp_worker_arm(worker_->get()) == UCS_OK;
}

}  // namespace weft::network
