#include "store_bootstrap.h"

#include <cstring>
#include <thread>

#include "polling.h"

namespace weft::pytorch {
namespace {

constexpr const char* kTicketsKey = "weft/tickets";
constexpr const char* kNoteKey = "weft/note";

void write(c10d::Store& store, const std::string& key, const void* value, size_t bytes) {
  const auto* const first = static_cast<const uint8_t*>(value);
  store.set(key, std::vector(first, first + bytes));
}

bool read(c10d::Store& store, const std::string& key, void* value, size_t bytes) {
  if (!store.check({key})) return false;
  const std::vector<uint8_t> found = store.get(key);
  TORCH_CHECK_WITH(DistStoreError, found.size() == bytes, "the store's key ", key,
                   " has an unexpected size: do all ranks have the same version of Weft?");
  std::memcpy(value, found.data(), bytes);
  return true;
}

}  // namespace

StoreBootstrap::StoreBootstrap(c10d::Store& store, int rank, std::chrono::milliseconds timeout)
    : store_(store), leads_(rank == 0) {
  const int64_t ticket = store_.add(kTicketsKey, 1);
  if (!leads_) {
    await_note(ticket, timeout);
    return;
  }
  note_.prefix = ticket;
  renew_note();
}

void StoreBootstrap::await_note(int64_t ticket, std::chrono::milliseconds timeout) {
  PollingTime time;
  while (!read(store_, kNoteKey, &note_, sizeof note_) || note_.last_ticket < ticket) {
    const auto waited = time.elapsed();
    TORCH_CHECK_WITH(DistBackendError, waited < timeout,
                     "rank 0 of this process group has not created it within ",
                     std::chrono::duration<double>(timeout).count(), " s");
    std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited, std::chrono::milliseconds(10)));
  }
}

void StoreBootstrap::renew_note() {
  const int64_t last_ticket = store_.add(kTicketsKey, 0);
  if (std::exchange(note_.last_ticket, last_ticket) != last_ticket)
    write(store_, kNoteKey, &note_, sizeof note_);
}

void StoreBootstrap::attach_to(weft_options& options) {
  options.context = this;
  options.store_set = [](void* self, const char* key, const void* value, size_t bytes) {
    return static_cast<StoreBootstrap*>(self)->set(key, value, bytes);
  };
  options.store_get = [](void* self, const char* key, void* value, size_t bytes) {
    return static_cast<StoreBootstrap*>(self)->get(key, value, bytes);
  };
}

int StoreBootstrap::set(const char* key, const void* value, size_t bytes) noexcept {
  try {
    write(store_, prefixed(key), value, bytes);
    return 0;
  } catch (...) {
    failure_ = std::current_exception();
    return -1;
  }
}

int StoreBootstrap::get(const char* key, void* value, size_t bytes) noexcept {
  try {
    if (read(store_, prefixed(key), value, bytes)) return 1;
    if (leads_) renew_note();  // that rank may be waiting for it
    return 0;
  } catch (...) {
    failure_ = std::current_exception();
    return -1;
  }
}

void StoreBootstrap::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace weft::pytorch
