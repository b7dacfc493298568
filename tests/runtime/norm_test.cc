// The all-reduce with a residual and an RMSNorm, bit for bit against a plain reference.
#include <gmock/gmock.h>
#include <weft/fused.h>

#include <bit>
#include <thread>

#include "tests/harness/device.h"
#include "tests/harness/floats.h"
#include "tests/harness/job.h"

namespace weft::testing {
namespace {

using reference::Bytes;
using ::testing::AllOf;
using ::testing::HasSubstr;

struct NormCase {
  size_t tokens = 3;
  size_t hidden = 384;
  DataType type = DataType::bfloat16;
  bool has_residual = true;
  bool adds_one = false;
  bool casts = false;
  bool in_place = false;
  size_t skew = 0;  // elements before each array
};

float tree_sum(std::span<const float> values) {
  if (values.size() == 1) return values[0];
  const size_t left = std::bit_floor(values.size() - 1);
  return tree_sum(values.first(left)) + tree_sum(values.subspan(left));
}

class NormCall {
 public:
  NormCall(const Device& device, const NormCase& shape)
      : device_(device),
        shape_(shape),
        count_(shape.tokens * shape.hidden),
        groups_((shape.hidden + 127) / 128) {
    std::byte* const in = upload(values(count_, device.comm().rank()));
    std::byte* const residual = upload(values(count_, kResidualSeed));
    args = {.struct_size = sizeof args,
            .in = in,
            .residual = shape.has_residual ? residual : nullptr,
            .weight = upload(values(shape.hidden, kWeightSeed)),
            .normed = shape.in_place && !shape.casts ? in : upload(values(count_, 0)),
            .new_residual = shape.in_place ? residual : upload(values(count_, 0)),
            .tokens = shape.tokens,
            .hidden = shape.hidden,
            .dtype = static_cast<weft_dtype>(shape.type),
            .epsilon = 1e-5F,
            .adds_one = shape.adds_one};
    if (shape.casts)
      args.scales = reinterpret_cast<float*>(
          memory_.emplace_back(device.allocate(4 * shape.tokens * groups_ + 4)).get());
  }

  void run() const {
    check(weft_all_reduce_rms_norm(device_.comm().get(), &args, device_.stream()));
    device_.finish();
  }

  void run_and_check() const {
    SCOPED_TRACE(::testing::Message()
                 << shape_.tokens << " x " << shape_.hidden << " of " << name_of(shape_.type));
    run();
    const Bytes residual = expected_residual();
    EXPECT_TRUE(download(args.new_residual, residual.size()) == residual);
    const Bytes normed = normalise(residual);
    if (shape_.casts) return check_cast(decode_all(shape_.type, normed));
    EXPECT_TRUE(download(args.normed, normed.size()) == normed);
  }

  weft_rms_norm_args args{};

 private:
  static constexpr unsigned kResidualSeed = 1000;
  static constexpr unsigned kWeightSeed = 1001;

  Bytes values(size_t count, unsigned seed) const {
    return encode_all(shape_.type, random_values(count, seed));
  }
  std::byte* upload(const Bytes& bytes) {
    const size_t skew = shape_.skew * size_of(shape_.type);
    std::byte* const array = memory_.emplace_back(device_.allocate(bytes.size() + skew + 1)).get() + skew;
    if (!bytes.empty()) device_.copy(array, bytes.data(), bytes.size());
    return array;
  }
  Bytes download(const void* from, size_t bytes) const {
    return bytes == 0 ? Bytes() : device_.download(static_cast<const std::byte*>(from), bytes);
  }

  Bytes expected_residual() const {
    std::vector<Bytes> inputs(device_.comm().size());
    for (unsigned rank = 0; rank < inputs.size(); ++rank) inputs[rank] = values(count_, rank);
    const Bytes sum = reference::reduce(shape_.type, ReduceOp::sum, inputs, {});
    if (!shape_.has_residual) return sum;
    return reference::reduce(shape_.type, ReduceOp::sum, std::array{sum, values(count_, kResidualSeed)}, {});
  }

  Bytes normalise(const Bytes& residual) const {
    std::vector<double> all = decode_all(shape_.type, residual);
    const std::vector<double> weights = decode_all(shape_.type, values(shape_.hidden, kWeightSeed));
    std::vector<float> squares(shape_.hidden);
    for (size_t first = 0; first < count_; first += shape_.hidden) {
      const std::span row(&all[first], shape_.hidden);
      std::ranges::transform(row, squares.begin(), [](float value) { return value * value; });
      const float inverse = 1 / std::sqrt(tree_sum(squares) / static_cast<float>(row.size()) + args.epsilon);
      for (size_t at = 0; at < row.size(); ++at) {
        const auto weight = static_cast<float>(weights[at]);
        row[at] = static_cast<float>(row[at]) * inverse * (shape_.adds_one ? 1 + weight : weight);
      }
    }
    return encode_all(shape_.type, all);
  }

  void check_cast(std::vector<double> normed) const {
    std::vector<float> scales;
    for (size_t first = 0; first < count_;) {
      const std::span group(&normed[first], std::min<size_t>(128, shape_.hidden - first % shape_.hidden));
      float largest = 1e-4F;
      for (const double value : group) largest = std::max(largest, std::abs(static_cast<float>(value)));
      for (double& value : group) value = static_cast<float>(value) * (448 / largest);
      scales.push_back(largest / 448);
      first += group.size();
    }
    EXPECT_EQ(device_.download(args.scales, scales.size()), scales);
    EXPECT_TRUE(download(args.normed, count_) == encode_all(DataType::float8_e4m3, normed));
  }

  const Device& device_;
  NormCase shape_;
  size_t count_;
  size_t groups_;
  std::vector<std::shared_ptr<std::byte>> memory_;
};

class Norm : public OnEachDevice {
 protected:
  static void on_ranks(JobShape shape, const std::function<void(const Device&)>& body) {
    if (is_simulated() && shape.max_blocks == 0) shape.max_blocks = 2;
    run_job(std::move(shape), [&](Rank& rank) {
      Communicator comm = rank.connect();
      body(Device(comm, GetParam()));
    });
  }

  static std::array<const char*, 2> kernels() {
    return {GetParam() == WEFT_MEMORY_HOST ? "one-shot" : "two-shot-packet", "two-shot"};
  }

  static void check_random_shapes(const JobShape& job, unsigned count) {
    on_ranks(job, [&](const Device& device) {
      std::mt19937 random(job.ranks);
      for (unsigned turn = 0; turn < count; ++turn) {
        const auto one_in = [&](unsigned odds) { return random() % odds == 0; };
        const size_t hidden = one_in(2) ? 8 * (1 + random() % 300) : 1 + random() % (one_in(2) ? 20 : 2500);
        const DataType type = std::array{DataType::bfloat16, DataType::float16, DataType::float32}[turn % 3];
        NormCall(device,
                 {1 + random() % 9, hidden, type, !one_in(4), one_in(2), one_in(3), one_in(3), one_in(5)})
            .run_and_check();
      }
    });
  }
};
WEFT_ON_EACH_DEVICE(Norm);

TEST_P(Norm, EveryKernelGivesTheReferencesBits) {
  check_random_shapes({.ranks = 1}, 12);
  for (const char* algorithm : kernels()) {
    check_random_shapes({.ranks = 2, .algorithm = algorithm, .max_blocks = 3}, 9);
    check_random_shapes({.ranks = 5, .algorithm = algorithm}, 9);
  }
}

TEST_P(Norm, SoDoMoreRanksThanOneGroupOfAFold) {
  for (const char* algorithm : kernels())
    check_random_shapes({.ranks = 10, .algorithm = algorithm, .max_blocks = 1}, 3);
}

TEST_P(Norm, SoDoItsPartsBetweenHosts) {
  check_random_shapes({.ranks = 4, .hosts = {0, 0, 1, 1}, .environment = {"WEFT_NCCL=0"}}, 9);
  check_random_shapes({.ranks = 3, .hosts = {0, 1, 0}, .environment = {"WEFT_NCCL=0"}}, 6);
  if (is_simulated())
    check_random_shapes({.ranks = 4, .hosts = {0, 0, 1, 1}, .environment = {"WEFT_NCCL=1"}}, 6);
}

TEST_P(Norm, RowsCanBeManyOrLongOrNone) {
  on_ranks({.ranks = 3, .max_blocks = 2}, [](const Device& device) {
    NormCall(device, {.tokens = 0}).run_and_check();
    NormCall(device, {.tokens = 11'000, .hidden = 8}).run_and_check();
    NormCall(device, {.tokens = 2, .hidden = 8192, .casts = true}).run_and_check();
    NormCall(device, {.tokens = 1, .hidden = 20'000}).run_and_check();
    NormCall(device, {.tokens = 1, .hidden = 530'001, .type = DataType::float32, .casts = true})
        .run_and_check();
  });
}

TEST_P(Norm, ItsPacketsWaitForALateRank) {
  on_ranks({.ranks = 3}, [](const Device& device) {
    if (device.comm().rank() == 2) std::this_thread::sleep_for(std::chrono::milliseconds(300));
    NormCall(device, {.tokens = 9, .hidden = 2000, .in_place = true}).run_and_check();
  });
}

TEST_P(Norm, ARankThatStaysAwayIsNamedAtTheDeadline) {
  for (const char* algorithm : kernels()) {
    run_job({.ranks = 3, .algorithm = algorithm, .max_blocks = 1}, [](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, GetParam());
      if (rank.index() == 1) return rank.await("over");
      check(weft_set_timeout(comm.get(), 1));
      const Error error = error_of([&] { NormCall(device, {}).run(); });
      EXPECT_EQ(error.culprit(), 1);
      EXPECT_THAT(error.what(), HasSubstr("all_reduce_rms_norm(tokens=3"));
      rank.meet("heard", 1);
      rank.post("over");
    });
  }
}

TEST_P(Norm, ARankWithOtherRowsIsNamed) {
  for (const std::vector<int>& hosts : {std::vector<int>{}, {0, 0, 1}}) {
    on_ranks({.ranks = 3, .hosts = hosts, .environment = {"WEFT_NCCL=0"}}, [](const Device& device) {
      const bool is_odd = device.comm().rank() == 1;
      const NormCall call(device, {.tokens = is_odd ? 2U : 4U, .hidden = is_odd ? 256U : 128U});
      const Error error = error_of([&] { call.run(); });
      EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH);
      EXPECT_THAT(error.what(), AllOf(HasSubstr("all_reduce_rms_norm(tokens=2, hidden=256, bfloat16)"),
                                      HasSubstr("tokens=4, hidden=128")));
      if (device.memory() == WEFT_MEMORY_CUDA && device.comm().local_rank() == 2) {
        EXPECT_THAT(device.download(static_cast<uint16_t*>(call.args.normed), 512), ::testing::Each(0xffff));
      }
    });
  }
}

TEST_P(Norm, BadArgumentsLeaveTheCommunicatorUsable) {
  on_ranks({}, [](const Device& device) {
    const auto refusal = [&](const std::function<void(weft_rms_norm_args&)>& spoil) {
      NormCall call(device, {});
      spoil(call.args);
      return std::string(error_of([&] { call.run(); }).what());
    };
    EXPECT_THAT(refusal([](auto& args) { args.hidden = 0; }), HasSubstr("hidden size is 0"));
    EXPECT_THAT(refusal([](auto& args) { args.dtype = WEFT_FLOAT64; }), HasSubstr("not float64"));
    EXPECT_THAT(refusal([](auto& args) { args.epsilon = NAN; }), HasSubstr("epsilon is nan"));
    EXPECT_THAT(refusal([](auto& args) { args.weight = nullptr; }), HasSubstr("weight buffer is null"));
    EXPECT_THAT(refusal([](auto& args) { args.normed = args.new_residual; }), HasSubstr("overlaps"));
    NormCall(device, {}).run_and_check();
  });
}

}  // namespace
}  // namespace weft::testing
