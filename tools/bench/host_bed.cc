#include <cstdlib>
#include <cstring>

#include "support/deadline.h"
#include "support/error.h"
#include "support/units.h"
#include "tools/bench/bed.h"

namespace weft::bench {
namespace {

class HostBed final : public Bed {
 public:
  explicit HostBed(Communicator& comm) : comm_(comm) {}

  weft_memory memory() const override { return WEFT_MEMORY_HOST; }
  std::string describe() const override { return "host memory"; }
  size_t capacity_for(size_t bytes) const override { return round_up(bytes + 1, kAlignment); }

  std::shared_ptr<std::byte> allocate(size_t bytes, BufferKind kind) override {
    if (kind == BufferKind::registered)
      fail(ErrorCode::invalid_argument, "only GPU buffers can be registered");
    if (kind == BufferKind::alloc) return allocate_from_weft(comm_, bytes, WEFT_MEMORY_HOST);
    void* const buffer = std::aligned_alloc(kAlignment, bytes);
    if (buffer == nullptr)
      fail(ErrorCode::out_of_memory, "cannot allocate a buffer of {}", format_bytes(bytes));
    return {static_cast<std::byte*>(buffer), std::free};
  }

  Round make_round(const Contender& contender, const Workload& workload, int calls) override {
    return [&, calls](std::vector<double>& samples) {
      for (int call = 0; call < calls; ++call) samples.push_back(time_one(contender, workload));
    };
  }

  Round make_round(std::function<void(void*)> call, int calls) override {
    return [this, call = std::move(call), calls](std::vector<double>& samples) {
      for (int count = 0; count < calls; ++count) samples.push_back(time_us([&] { call(WEFT_HOST); }));
    };
  }

  void* stream() const override { return WEFT_HOST; }
  void copy(void* to, const void* from, size_t bytes) const override { std::memcpy(to, from, bytes); }

  size_t count_wrong(const Contender& contender, const Workload& workload) override {
    std::byte* const out = contender.buffers(workload).out;
    std::memset(out, kSpoiledByte, workload.output_bytes());
    time_one(contender, workload);
    return workload.count_wrong({out, workload.output_bytes()});
  }

 private:
  static constexpr size_t kAlignment = 4096;

  double time_one(const Contender& contender, const Workload& workload) {
    const Contender::Buffers buffers = contender.buffers(workload);
    workload.fill({buffers.in, workload.input_bytes()});
    return time_us([&] { contender.call(workload, buffers.in, buffers.out, WEFT_HOST); });
  }

  template <class Call>
  double time_us(const Call& call) {
    comm_.barrier();
    comm_.barrier();  // the first may have had sleepers to wake
    const Clock::time_point start = Clock::now();
    call();
    return Seconds(Clock::now() - start).count() * 1e6;
  }

  Communicator& comm_;
};

}  // namespace

std::unique_ptr<Bed> make_host_bed(Communicator& comm) { return std::make_unique<HostBed>(comm); }

}  // namespace weft::bench
