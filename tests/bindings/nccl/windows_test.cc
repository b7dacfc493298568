#include "tests/bindings/nccl/fixture.h"

namespace weft::nccl_front {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Memory from ncclMemAlloc, for calls that are large enough to gain from a window.
struct Buffer {
  static constexpr size_t kCount = size_t{1} << 17;
  static constexpr size_t kBytes = kCount * sizeof(float);

  explicit Buffer(Rank& owner) : rank(owner) {
    EXPECT_EQ(ncclMemAlloc(reinterpret_cast<void**>(&data), kBytes), kSuccess);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { EXPECT_EQ(ncclMemFree(data), kSuccess); }

  Result add_window(int flags = kSymmetricWindow) {
    return ncclCommWindowRegister(rank.comm, data, kBytes, &window, flags);
  }
  // Returns who has run it.
  std::string reduce(size_t count = kCount, Op op = WEFT_SUM) const {
    return taker(ncclAllReduce(data, data, count, WEFT_FLOAT32, op, rank.comm, &rank.stream));
  }
  std::string taker(Result result) const {
    EXPECT_EQ(result, kSuccess);
    return rank.synchronize().at(0).substr(0, 4);
  }

  Rank& rank;
  float* data = nullptr;
  WindowHandle window = nullptr;
};

TEST_F(NcclFrontEnd, OneThreadRegistersSeveralRanksWindowsInAGroup) {
  ranks[1].comm->blocking = false;
  {
    Buffer first(ranks[0]), second(ranks[1]), third(ranks[0]), fourth(ranks[1]);
    const Result result = in_group([&] {
      for (Buffer* const buffer : {&first, &third, &second, &fourth}) buffer->add_window();
      EXPECT_THAT(registered_with_weft(), IsEmpty());
    });
    EXPECT_EQ(result, Result::in_progress);
    EXPECT_EQ(registered_with_weft(), std::vector(4, Buffer::kBytes));
    EXPECT_EQ(ranks[0].comm->live_windows, 2);
  }
  EXPECT_THAT(registered_with_weft(), IsEmpty());
}

TEST_F(NcclFrontEnd, ARankLeavesAWindowByItself) {
  std::array<std::optional<Buffer>, kRanks> buffers;
  on_each_rank([&](Rank& rank) {
    Buffer& buffer = buffers[rank.index].emplace(rank);
    EXPECT_EQ(buffer.add_window(), kSuccess);
    buffer.data[7] = 1.5F;
    EXPECT_EQ(buffer.reduce(), "weft");
    EXPECT_EQ(buffer.data[7], 3);
  });
  EXPECT_EQ(ncclCommWindowDeregister(ranks[0].comm, buffers[0]->window), kSuccess);
  EXPECT_EQ(ranks[0].comm->live_windows, 0);
  buffers[0].reset();
  EXPECT_THAT(registered_with_weft(), ElementsAre(Buffer::kBytes));

  // Rank 1's memory is paired with what rank 0 has freed, so Weft would have to stage.
  EXPECT_EQ(ncclCommWindowDeregister(ranks[1].comm, buffers[1]->window), kSuccess);
  buffers[0].emplace(ranks[0]);
  on_each_rank([&](Rank& rank) {
    EXPECT_EQ(buffers[rank.index]->add_window(), kSuccess);
    EXPECT_EQ(buffers[rank.index]->reduce(), "nccl");
  });
  EXPECT_THAT(registered_with_weft(), ElementsAre(Buffer::kBytes));
}

TEST_F(NcclFrontEnd, AnAllocationIsRegisteredOnceForAllItsWindows) {
  on_each_rank([](Rank& rank) {
    Buffer buffer(rank);
    EXPECT_EQ(ncclCommWindowRegister(rank.comm, buffer.data + 1024, 4096, &buffer.window, 0), kSuccess);
    EXPECT_EQ(ncclCommWindowDeregister(rank.comm, buffer.window), kSuccess);
    EXPECT_EQ(buffer.add_window(), kSuccess);
    EXPECT_EQ(registered_with_weft(), std::vector(kRanks, Buffer::kBytes));
    EXPECT_EQ(buffer.reduce(), "weft");
  });
}

TEST_F(NcclFrontEnd, WithMulticastNcclKeepsWhatItsSymmetricKernelsDo) {
  rank_with_multicast = 1;
  on_each_rank([](Rank& rank) {
    Buffer buffer(rank), plain(rank);
    constexpr size_t kPart = Buffer::kCount / kRanks;
    const auto gather = [&](const Buffer& in, const Buffer& out) {
      return in.taker(ncclAllGather(in.data, out.data, kPart, WEFT_FLOAT32, rank.comm, &rank.stream));
    };
    const auto scatter = [&](const Buffer& in, const Buffer& out) {
      return in.taker(
          ncclReduceScatter(in.data, out.data, kPart, WEFT_FLOAT32, WEFT_AVG, rank.comm, &rank.stream));
    };
    EXPECT_EQ(buffer.add_window(), kSuccess);
    EXPECT_EQ(plain.add_window(0), kSuccess);
    EXPECT_EQ(buffer.reduce(), "nccl");
    EXPECT_EQ(gather(plain, buffer), "nccl");
    EXPECT_EQ(scatter(buffer, plain), "nccl");

    EXPECT_EQ(plain.reduce(), "weft");
    EXPECT_EQ(gather(buffer, plain), "weft");
    EXPECT_EQ(scatter(plain, buffer), "weft");
    EXPECT_EQ(buffer.reduce(Buffer::kCount / 2), "weft");
    EXPECT_EQ(buffer.reduce(Buffer::kCount, WEFT_MAX), "weft");
    EXPECT_EQ(ncclCommWindowDeregister(rank.comm, buffer.window), kSuccess);
    EXPECT_EQ(buffer.reduce(), "weft");
  });
}

TEST_F(NcclFrontEnd, ButNoReductionInReproducibleMode) {
  ::setenv("WEFT_REPRODUCIBLE", "1", 1);
  rank_with_multicast = 1;
  on_each_rank([](Rank& rank) {
    Buffer buffer(rank);
    EXPECT_EQ(buffer.add_window(), kSuccess);
    EXPECT_EQ(buffer.reduce(), "weft");
  });
}

TEST_F(NcclFrontEnd, AWindowThatWeftCannotShareStaysNccls) {
  for (const bool is_refused : {false, true}) {
    Buffer first(ranks[0]);
    alloc_status = is_refused ? WEFT_OK : WEFT_ERROR_CUDA;
    register_status = is_refused ? WEFT_ERROR_UNSUPPORTED : WEFT_OK;
    Buffer second(ranks[1]);
    alloc_status = WEFT_OK;
    on_each_rank([&](Rank& rank) {
      Buffer& buffer = rank.index == 0 ? first : second;
      EXPECT_EQ(buffer.add_window(), kSuccess);
      EXPECT_EQ(buffer.reduce(), "nccl");
      EXPECT_EQ(ncclCommWindowDeregister(rank.comm, buffer.window), kSuccess);
    });
    EXPECT_THAT(registered_with_weft(), IsEmpty());
  }
}

TEST_F(NcclFrontEnd, WhereNcclMakesNoWindowNoRankIsWaitedFor) {
  Buffer buffer(ranks[0]);
  EXPECT_EQ(ncclCommWindowRegister(ranks[0].comm, nullptr, 1, &buffer.window, 0), Result::invalid_argument);
  ranks[0].comm->has_windows = false;
  EXPECT_EQ(buffer.add_window(), kSuccess);
  EXPECT_EQ(buffer.window, nullptr);
  EXPECT_THAT(registered_with_weft(), IsEmpty());
}

}  // namespace
}  // namespace weft::nccl_front
