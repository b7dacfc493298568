#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <weft/weft.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace weft::pytorch {

inline constexpr const char* kBackendName = "weft";

// A field left at zero is as its WEFT_* variable says.
struct Options : c10d::Backend::Options {
  Options() : c10d::Backend::Options(kBackendName) {}
  // Virtual only in later versions of PyTorch.
  // NOLINTNEXTLINE(modernize-use-override)
  virtual c10::intrusive_ptr<c10d::Backend::Options> clone() const {
    return c10::make_intrusive<Options>(*this);
  }

  int reproducible = 0;  // as in weft_options
  int max_blocks = 0;
  std::string algorithm;
};

// A process group's communicator, which its backend and its works share. Turns failures into PyTorch's
// errors.
class Group {
 public:
  // Collective and blocking.
  Group(c10d::Store& store, int rank, int size, const Options& options, const std::string& name);

  // Keeps the communicator for one call, though another thread closes the group. Throws if one has.
  std::shared_ptr<weft_comm> comm() const;
  void check(weft_status status);
  // The first failure, that of a CUDA call included, or null. Does not block.
  std::exception_ptr failure() const;
  void throw_if_failed();
  c10d::ErrorType error_type() const;
  // Whether the application has been told of a failure, or has aborted.
  bool has_reported() const { return has_reported_; }

  void abort();
  // Waits for the pending calls.
  void close();

 private:
  std::shared_ptr<weft_comm> comm_if_open() const;
  std::exception_ptr last_error(weft_status status) const;

  std::vector<uint64_t> global_ranks_;  // empty for the default group
  mutable std::mutex mutex_;
  std::shared_ptr<weft_comm> comm_;
  std::atomic<bool> has_reported_ = false;
};

}  // namespace weft::pytorch
