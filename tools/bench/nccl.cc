#include "tools/bench/nccl.h"

#include "support/error.h"
#include "transport/nccl/library.h"

namespace weft::bench {
namespace {

class PlainNccl {
 public:
  explicit PlainNccl(Communicator& weft) : rank_(weft.rank()) {
    nccl::UniqueId id{};
    if (rank_ == 0) nccl_.check(nccl_.make_id(&id), "ncclGetUniqueId");
    check(weft_broadcast(weft.get(), &id, sizeof id, WEFT_UINT8, 0, WEFT_HOST));
    nccl::Config config;
    nccl_.check(nccl_.init(&comm_, weft.size(), id, rank_, &config), "its start-up");
  }
  PlainNccl(const PlainNccl&) = delete;
  PlainNccl& operator=(const PlainNccl&) = delete;
  ~PlainNccl() { std::uncaught_exceptions() > 0 ? nccl_.abort(comm_) : nccl_.destroy(comm_); }

  std::string name() const {
    int version = 0;
    nccl_.check(nccl_.get_version(&version), "ncclGetVersion");
    return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

  void call(const Workload& workload, const std::byte* in, std::byte* out, nccl::Stream stream) const {
    const Collective& call = workload.collective();
    const auto type = static_cast<nccl::Type>(call.type);
    auto op = static_cast<nccl::Op>(call.op);
    const bool is_scaled = call.op == ReduceOp::scaled_sum;
    if (is_scaled) {
      const double factor = Workload::factor(rank_);
      uint64_t bits =
          is_floating(call.type) ? reference::encode(call.type, factor) : static_cast<uint64_t>(factor);
      nccl_.check(nccl_.create_scaled_sum(&op, &bits, type, nccl::kScalarOnHost, comm_),
                  "ncclRedOpCreatePreMulSum");
    }
    const auto enqueue = [&] {
      switch (call.kind) {
        case CollectiveKind::all_reduce:
          return nccl_.all_reduce(in, out, call.count, type, op, comm_, stream);
        case CollectiveKind::reduce_scatter:
          return nccl_.reduce_scatter(in, out, call.count, type, op, comm_, stream);
        case CollectiveKind::reduce:
          return nccl_.reduce(in, out, call.count, type, op, call.root, comm_, stream);
        case CollectiveKind::all_gather: return nccl_.all_gather(in, out, call.count, type, comm_, stream);
        case CollectiveKind::broadcast:
          return nccl_.broadcast(in, out, call.count, type, call.root, comm_, stream);
        // NCCL has none, and its users reduce one element.
        case CollectiveKind::barrier: return nccl_.all_reduce(out, out, 1, nccl::kByte, 0, comm_, stream);
        default: return send_and_receive(workload, in, out, stream);
      }
    };
    nccl_.check(enqueue(), "a timed call");
    if (is_scaled) nccl_.destroy_op(op, comm_);
  }

 private:
  // As nccl-tests does for the calls that NCCL has no function for.
  nccl::Result send_and_receive(const Workload& workload, const std::byte* in, std::byte* out,
                                nccl::Stream stream) const {
    nccl_.check(nccl_.group_start(), "ncclGroupStart");
    workload.for_each_transfer(
        in, out,
        [&](int peer, const std::byte* part, size_t bytes) {
          nccl_.check(nccl_.send(part, bytes, nccl::kByte, peer, comm_, stream), "ncclSend");
        },
        [&](int peer, std::byte* part, size_t bytes) {
          nccl_.check(nccl_.receive(part, bytes, nccl::kByte, peer, comm_, stream), "ncclRecv");
        });
    return nccl_.group_end();
  }

  const nccl::Library& nccl_ = nccl::Library::get();
  int rank_;
  nccl::Comm comm_ = nullptr;
};

}  // namespace

Contender nccl_contender(Communicator& comm, const Contender& weft) {
  const auto nccl = std::make_shared<const PlainNccl>(comm);
  return {nccl->name(), weft.in, weft.out, weft.capacity,
          [nccl](const Workload& workload, const std::byte* in, std::byte* out, void* stream) {
            nccl->call(workload, in, out, stream);
          }};
}

}  // namespace weft::bench
