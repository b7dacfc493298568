#include "tools/bench/nccl.h"

#include "support/error.h"
#include "transport/nccl/library.h"

namespace weft::bench {
namespace {

class PlainNccl {
 public:
  explicit PlainNccl(Communicator& weft) : rank_(weft.rank()), ranks_(weft.size()) {
    nccl::UniqueId id{};
    if (rank_ == 0) nccl_.check(nccl_.make_id(&id), "ncclGetUniqueId");
    check(weft_broadcast(weft.get(), &id, sizeof id, WEFT_UINT8, 0, WEFT_HOST));
    nccl::Config config;
    nccl_.check(nccl_.init(&comm_, ranks_, id, rank_, &config), "its start-up");
  }
  PlainNccl(const PlainNccl&) = delete;
  PlainNccl& operator=(const PlainNccl&) = delete;
  ~PlainNccl() { std::uncaught_exceptions() > 0 ? nccl_.abort(comm_) : nccl_.destroy(comm_); }

  std::string name() const {
    int version = 0;
    nccl_.check(nccl_.get_version(&version), "ncclGetVersion");
    return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

  void call(const Collective& call, const std::byte* in, std::byte* out, nccl::Stream stream) const {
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
        default: return deal_parts(call, in, out, stream);
      }
    };
    nccl_.check(enqueue(), "a timed call");
    if (is_scaled) nccl_.destroy_op(op, comm_);
  }

 private:
  // Gather, scatter and all-to-all, as nccl-tests makes them from sends and receives.
  nccl::Result deal_parts(const Collective& call, const std::byte* in, std::byte* out,
                          nccl::Stream stream) const {
    const size_t bytes = call.bytes();
    nccl_.check(nccl_.group_start(), "ncclGroupStart");
    for (int peer = 0; peer < ranks_; ++peer) {
      if (call.has_input(rank_) && call.has_output(peer))
        nccl_.check(nccl_.send(in + (input_has_parts(call.kind) ? peer * bytes : 0), bytes, nccl::kByte, peer,
                               comm_, stream),
                    "ncclSend");
      if (call.has_input(peer) && call.has_output(rank_))
        nccl_.check(nccl_.receive(out + (output_has_parts(call.kind) ? peer * bytes : 0), bytes, nccl::kByte,
                                  peer, comm_, stream),
                    "ncclRecv");
    }
    return nccl_.group_end();
  }

  const nccl::Library& nccl_ = nccl::Library::get();
  int rank_;
  int ranks_;
  nccl::Comm comm_ = nullptr;
};

}  // namespace

Contender nccl_contender(Communicator& comm, const Contender& weft) {
  const auto nccl = std::make_shared<const PlainNccl>(comm);
  return {nccl->name(), weft.in, weft.out, weft.capacity,
          [nccl](const Collective& call, const std::byte* in, std::byte* out, void* stream) {
            nccl->call(call, in, out, stream);
          }};
}

}  // namespace weft::bench
