#pragma once

#include <weft/weft.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/workload.h"

namespace weft::bench {

enum class BufferKind { ordinary, alloc, registered };

// Something to time: Weft or a peer, with the buffers that it uses.
struct Contender {
  std::string name;
  std::shared_ptr<std::byte> in;
  std::shared_ptr<std::byte> out;  // null to run in place
  size_t capacity = 0;             // of each
  std::function<void(const Workload&, const std::byte* in, std::byte* out, void* stream)> call;
  std::function<void()> take_turn = [] {};  // before its calls, and not timed
  std::optional<DataType> only_type;        // if it has no other, it gets as many bytes of this one
  bool is_yardstick = false;                // it only moves bytes, so there is no result to check

  struct Buffers {
    std::byte* in;
    std::byte* out;
  };
  // A broadcast is always in place.
  Buffers buffers(const Workload& workload, size_t offset = 0) const {
    std::byte* const first = in.get() + offset;
    if (out && workload.collective().kind != CollectiveKind::broadcast) return {first, out.get() + offset};
    return {first + workload.in_place_input_offset(), first + workload.in_place_output_offset()};
  }
};

// Where the buffers live, and how calls on them are timed. Every function is collective.
class Bed {
 public:
  Bed() = default;
  Bed(const Bed&) = delete;
  Bed& operator=(const Bed&) = delete;
  virtual ~Bed() = default;

  virtual weft_memory memory() const = 0;
  virtual std::string describe() const = 0;

  // What each buffer needs for calls of up to that size.
  virtual size_t capacity_for(size_t bytes) const = 0;
  virtual std::shared_ptr<std::byte> allocate(size_t bytes, BufferKind kind) = 0;

  // Returns a function that makes `calls` calls, and appends this rank's samples, in microseconds a call.
  using Round = std::function<void(std::vector<double>& samples)>;
  virtual Round make_round(const Contender& contender, const Workload& workload, int calls) = 0;
  // For calls that have buffers of their own.
  virtual Round make_round(std::function<void(void* stream)> call, int calls) = 0;
  virtual void* stream() const = 0;
  // Between the host's memory and the bed's, after what is on the stream.
  virtual void copy(void* to, const void* from, size_t bytes) const = 0;

  // Makes one call on fresh inputs and a spoiled output.
  virtual size_t count_wrong(const Contender& contender, const Workload& workload) = 0;
};

// Each call is a sample: its input is rewritten, as a training step would, and the ranks are released
// together.
std::unique_ptr<Bed> make_host_bed(Communicator& comm);

// Each round is a sample: L2 is flushed, and the calls run back to back on rotating buffers, as one graph or
// as plain launches. The device is chosen by local rank.
std::unique_ptr<Bed> make_cuda_bed(Communicator& comm, bool graphs);

// Those that this process can use: 0 without a driver, or in a build without CUDA.
int count_gpus();

inline std::shared_ptr<std::byte> allocate_from_weft(Communicator& comm, size_t bytes, weft_memory memory) {
  void* buffer = nullptr;
  check(weft_alloc(comm.get(), bytes, memory, &buffer));
  return {static_cast<std::byte*>(buffer), weft_free};
}

inline constexpr int kSpoiledByte = 0xa5;

}  // namespace weft::bench
