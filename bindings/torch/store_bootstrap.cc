#include "store_bootstrap.h"

#include <cstring>
#include <random>

namespace weft::pytorch {

// No record passes in a group of one rank.
StoreBootstrap::StoreBootstrap(c10d::Store& store)
    : store_(store), record_(std::to_string(std::random_device()())) {}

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
    record_.assign(static_cast<const char*>(value), bytes);
    store_.set(key, record_);
    return 0;
  } catch (...) {
    failure_ = std::current_exception();
    return -1;
  }
}

int StoreBootstrap::get(const char* key, void* value, size_t bytes) noexcept {
  try {
    if (!store_.check({key})) return 0;
    record_ = store_.get_to_str(key);
    TORCH_CHECK_WITH(DistStoreError, record_.size() == bytes, "the store's key ", key,
                     " has an unexpected size: do all ranks have the same version of Weft?");
    std::memcpy(value, record_.data(), bytes);
    return 1;
  } catch (...) {
    failure_ = std::current_exception();
    return -1;
  }
}

void StoreBootstrap::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace weft::pytorch
