#include "runtime/api/requests.h"

#include <thread>

struct weft_request {
  weft::Engine& engine;  // not touched once the operation has finished: the communicator may be gone
  std::shared_ptr<weft::Operation> operation;
  std::shared_ptr<weft::TransferWaits> waits;  // null for a collective
  std::shared_ptr<weft::Engine::Poller> poller;

  auto transfers() const { return std::static_pointer_cast<weft::TransferOperation>(operation); }
};

namespace weft {
namespace {

constexpr std::chrono::microseconds kPollingPeriod{100};

bool is_over(const weft_request* request) noexcept {
  if (request == nullptr || request->operation->finished()) return true;
  if (request->poller) request->poller->poll();
  return request->operation->finished();
}

bool poll_request(const weft_request* request, Seconds patience) noexcept {
  if (is_over(request)) return true;
  if (request->waits)
    guarded("weft_test", [&] { request->waits->poll(request->transfers(), call_epoch |= 1, patience); });
  return false;
}

}  // namespace

void submit(Engine& engine, std::shared_ptr<Operation> operation, weft_request** place) {
  if (place == nullptr) return engine.run(*operation);
  auto request = std::make_unique<weft_request>(weft_request{engine, operation, nullptr, engine.poller()});
  if (operation->channel() == Channel::host_transfers) request->waits = engine.transfer_waits();
  engine.start(std::move(operation));
  *place = request.release();
}

}  // namespace weft

using namespace weft;

void* weft_async(weft_request** request) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(request) + kAsyncTag);
}

int weft_test(const weft_request* request) { return poll_request(request, Seconds(0)); }

int weft_test_for(const weft_request* request, double seconds) {
  if (!(seconds > 0)) return is_over(request);
  const Deadline deadline(std::min(Seconds(seconds), kLongestTimeout));
  while (!poll_request(request, deadline.limit())) {
    if (deadline.expired()) return 0;
    std::this_thread::sleep_for(kPollingPeriod);
  }
  return 1;
}

weft_status weft_wait(weft_request* request) {
  if (request == nullptr) return WEFT_OK;
  const std::unique_ptr<weft_request> owned(request);
  const weft_status status = guarded(__func__, [&] {
    Operation& operation = *request->operation;
    if (operation.finished()) return operation.throw_if_failed();
    if (!request->waits) return request->engine.wait(operation);
    request->waits->block(request->transfers());
    request->engine.time_wait([&] { request->engine.wait(operation); });
  });
  if (request->waits) request->waits->forget(request->transfers());
  return status;
}
