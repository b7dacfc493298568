#pragma once

#include <gtest/gtest.h>
#include <weft/weft.hpp>

#include <memory>
#include <span>
#include <vector>

namespace weft::testing {

// Host or GPU memory behind one face, so that one test serves both.
class Device {
 public:
  // Collective.
  Device(Communicator& comm, weft_memory memory);

  Communicator& comm() const { return comm_; }
  weft_memory memory() const { return memory_; }
  void* stream() const { return stream_.get(); }

  std::shared_ptr<std::byte> allocate(size_t bytes) const;
  // In stream order, and complete on return.
  void copy(void* to, const void* from, size_t bytes) const;
  // Waits for the stream, and throws the communicator's failure.
  void finish() const;

  template <class T>
  std::shared_ptr<T> upload(const std::vector<T>& values) const {
    std::shared_ptr<std::byte> buffer = allocate(std::span(values).size_bytes());
    copy(buffer.get(), values.data(), std::span(values).size_bytes());
    return {buffer, reinterpret_cast<T*>(buffer.get())};
  }

  template <class T>
  std::vector<T> download(const T* from, size_t count) const {
    std::vector<T> values(count);
    copy(values.data(), from, count * sizeof(T));
    return values;
  }

 private:
  Communicator& comm_;
  weft_memory memory_;
  std::shared_ptr<void> stream_;
};

// Asks in a child, because a process that has used CUDA cannot fork ranks.
bool has_gpu();
// Whether the GPUs are those of tests/simulator.
inline bool is_simulated() { return std::getenv("SIMULATED_GPUS") != nullptr; }
// Whether the UCX that a rank would load has its CUDA module.
bool ucx_has_cuda();
inline constexpr const char* kNoCudaInUcx = "this needs a UCX with CUDA support on the library path";

class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override;
};

class OnEachDevice : public ::testing::TestWithParam<weft_memory> {
 protected:
  void SetUp() override;
};

#define WEFT_ON_EACH_DEVICE(suite)                                    \
  INSTANTIATE_TEST_SUITE_P(                                           \
      , suite, ::testing::Values(WEFT_MEMORY_HOST, WEFT_MEMORY_CUDA), \
      [](const auto& test) { return test.param == WEFT_MEMORY_HOST ? "host" : "cuda"; })

}  // namespace weft::testing
