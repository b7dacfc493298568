// Sums with a wider output, or with a wire format.
#include <gmock/gmock.h>
#include <weft/fused.h>

#include <cfloat>
#include <cstring>

#include "tests/harness/device.h"
#include "tests/harness/floats.h"
#include "tests/harness/job.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using Values = std::vector<double>;
using Inputs = std::function<Values(size_t count, int rank)>;

const Inputs kGaussian = [](size_t count, int rank) { return random_values(count, rank); };
const Inputs kStudent = [](size_t count, int rank) {
  return random_values(count, rank, std::student_t_distribution<>(3));
};

struct Sum {
  size_t count = 5001;  // of the output
  DataType type = DataType::float32;
  int wire = WEFT_WIRE_PLAIN;
  bool widens = false;
  bool scatters = false;
  ReduceOp op = ReduceOp::sum;
  Inputs inputs = kGaussian;
  float* feedback = nullptr;

  static double factor(int rank) { return 1 + rank % 3; }
  size_t input_count(const Device& device) const { return count * (scatters ? device.comm().size() : 1); }

  Values run(const Device& device) const {
    Communicator& comm = device.comm();
    const DataType out_type = widens ? DataType::float32 : type;
    const auto in = device.upload(encode_all(type, inputs(input_count(device), comm.rank())));
    const auto out = scatters || widens || count % 2 == 0 ? device.allocate(count * size_of(out_type)) : in;
    const ScaledSum scaled(factor(comm.rank()));
    const weft_reduce_args args{sizeof args,
                                in.get(),
                                out.get(),
                                count,
                                static_cast<weft_dtype>(type),
                                op == ReduceOp::scaled_sum ? weft_op{scaled} : static_cast<weft_op>(op),
                                widens,
                                wire,
                                feedback};
    check((scatters ? weft_reduce_scatter_ex : weft_all_reduce_ex)(comm.get(), &args, device.stream()));
    device.finish();
    return decode_all(out_type, device.download(out.get(), count * size_of(out_type)));
  }

  // The contract's tree in float32.
  Values exact(const Device& device) const {
    std::vector<reference::Bytes> wide;
    Values factors;
    for (int rank = 0; rank < device.comm().size(); ++rank) {
      const Values given = decode_all(type, encode_all(type, inputs(input_count(device), rank)));
      wide.push_back(encode_all(
          DataType::float32, std::span(given).subspan(scatters ? device.comm().rank() * count : 0, count)));
      factors.push_back(factor(rank));
    }
    return decode_all(DataType::float32, reference::reduce(DataType::float32, op, wide, factors));
  }
};

double relative_error(const Values& got, const Values& exact) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    errors += std::pow(got[i] - exact[i], 2);
    squares += std::pow(exact[i], 2);
  }
  return std::sqrt(errors / squares);
}

void expect_same_on_all_ranks(Communicator& comm, const Values& mine) {
  Values all(mine.size() * comm.size());
  check(weft_gather(comm.get(), mine.data(), all.data(), mine.size(), WEFT_FLOAT64, 0, WEFT_HOST));
  for (size_t first = 0; comm.rank() == 0 && first < all.size(); first += mine.size())
    EXPECT_EQ(std::memcmp(&all[first], mine.data(), mine.size() * sizeof(double)), 0);
}

// The planner would often find a plain sum faster there.
JobShape on_hosts(std::vector<int> hosts, bool with_nccl = false) {
  return {.ranks = static_cast<int>(hosts.size()),
          .algorithm = "packed",
          .hosts = std::move(hosts),
          .environment = {with_nccl ? "WEFT_NCCL=1" : "WEFT_NCCL=0"}};
}

class Precision : public OnEachDevice {
 protected:
  static void on_ranks(JobShape shape, const std::function<void(const Device&)>& body) {
    if (is_simulated()) shape.max_blocks = 2;
    run_job(std::move(shape), [&](Rank& rank) {
      Communicator comm = rank.connect();
      body(Device(comm, GetParam()));
    });
  }

  static std::vector<JobShape> jobs_between_hosts() {
    std::vector jobs{on_hosts({0, 1, 2}), on_hosts({0, 0, 1, 1}), on_hosts({0, 1, 0, 1, 1})};
    if (GetParam() == WEFT_MEMORY_CUDA) jobs.push_back(on_hosts({0, 0, 1, 1}, true));
    return jobs;
  }

  static void for_each_kind(const std::function<void(bool scatters, ReduceOp op)>& visit) {
    for (const bool scatters : {false, true}) {
      for (const ReduceOp op : {ReduceOp::sum, ReduceOp::average, ReduceOp::scaled_sum}) visit(scatters, op);
    }
  }
};
WEFT_ON_EACH_DEVICE(Precision);

TEST_P(Precision, AWiderOutputIsTheTreeInFloat32) {
  std::vector jobs = jobs_between_hosts();
  for (JobShape& job : jobs) job.reproducible = true;
  jobs.insert(jobs.end(), {{.ranks = 1}, {.ranks = 3}});
  for (const JobShape& job : jobs) {
    on_ranks(job, [](const Device& device) {
      size_t turn = 0;
      for_each_kind([&](bool scatters, ReduceOp op) {
        for (const size_t count : {3, 2000}) {
          const DataType type = std::array{DataType::bfloat16, DataType::float16, DataType::float8_e4m3,
                                           DataType::bfloat16, DataType::float8_e5m2}[turn++ % 5];
          const Sum sum{.count = count, .type = type, .widens = true, .scatters = scatters, .op = op};
          EXPECT_EQ(sum.run(device), sum.exact(device)) << name_of(type) << scatters << name_of(op);
        }
      });
    });
  }
}

TEST_P(Precision, AWireFormatKeepsToItsErrorAndGivesEveryRankTheSameBits) {
  for (const JobShape& job : jobs_between_hosts()) {
    on_ranks(job, [](const Device& device) {
      for_each_kind([&](bool scatters, ReduceOp op) {
        for (const int wire : {WEFT_WIRE_BFLOAT16, WEFT_WIRE_INT8}) {
          const bool is_narrow = wire == WEFT_WIRE_INT8 && op != ReduceOp::sum;
          const Sum sum{.count = 1001,
                        .type = is_narrow ? DataType::bfloat16 : DataType::float32,
                        .wire = wire,
                        .widens = op == ReduceOp::average,
                        .scatters = scatters,
                        .op = op};
          const Values got = sum.run(device);
          const double error = relative_error(got, sum.exact(device));
          EXPECT_LT(error, wire == WEFT_WIRE_INT8 ? 0.009 : 0.003);
          EXPECT_GT(error, wire == WEFT_WIRE_INT8 ? 0.002 : 0.0005);
          if (!scatters) expect_same_on_all_ranks(device.comm(), got);
        }
      });
      const Sum one{.count = 1, .wire = WEFT_WIRE_INT8};
      EXPECT_LT(relative_error(one.run(device), one.exact(device)), 1e-5);
    });
  }
}

TEST_P(Precision, LongCallsPassThroughEverySlot) {
  const size_t count = GetParam() == WEFT_MEMORY_CUDA && is_simulated() ? 300'001 : 1'500'001;
  const Inputs quick = [](size_t length, int rank) {
    Values values(length);
    for (size_t i = 0; i < length; ++i) values[i] = static_cast<double>((i * 7 + rank) % 251) - 125;
    return values;
  };
  for (const JobShape& job : {JobShape{.ranks = 2}, on_hosts({0, 1}), on_hosts({0, 0, 1, 1})}) {
    on_ranks(job, [&](const Device& device) {
      for (const bool scatters : {false, true}) {
        const Sum sum{.count = count / (scatters ? job.ranks : 1),
                      .type = DataType::bfloat16,
                      .wire = WEFT_WIRE_INT8,
                      .widens = true,
                      .scatters = scatters,
                      .inputs = quick};
        const Values got = sum.run(device);
        const Values exact = sum.exact(device);
        EXPECT_TRUE(
            std::ranges::equal(got, exact, [&](double a, double b) { return std::abs(a - b) < job.ranks; }));
      }
    });
  }
}

TEST_P(Precision, ValuesThatAreNotFiniteArriveAndSpareTheirNeighbours) {
  const Inputs inputs = [](size_t count, int rank) {
    Values values(count, 1);
    std::fill_n(&values[64], 64, 0);
    if (rank != 1) return values;
    values[3] = NAN, values[4] = INFINITY, values[200] = -INFINITY, values[100] = 1e-42,
    values[150] = FLT_MAX / 2;
    return values;
  };
  on_ranks(on_hosts({0, 1, 2}), [&](const Device& device) {
    for (const int wire : {WEFT_WIRE_BFLOAT16, WEFT_WIRE_INT8}) {
      const Values got = Sum{.count = 256, .wire = wire, .inputs = inputs}.run(device);
      EXPECT_TRUE(std::isnan(got[3]));
      EXPECT_EQ(got[4], INFINITY);
      EXPECT_EQ(got[200], -INFINITY);
      EXPECT_NEAR(got[150] / FLT_MAX, 0.5, 0.005);
      EXPECT_NEAR(got[100], 0, 2e-42);
      EXPECT_EQ(got[70], 0);
      for (const size_t neighbour : {2, 5, 199, 201}) EXPECT_NEAR(got[neighbour], 3, 1e-5);
      expect_same_on_all_ranks(device.comm(), got);
    }
  });
}

TEST_P(Precision, WithFeedbackTheErrorsDoNotAddUp) {
  constexpr int kCalls = 16;
  for (const JobShape& job : jobs_between_hosts()) {
    on_ranks(job, [](const Device& device) {
      for (const bool scatters : {false, true}) {
        Sum sum{.count = 700, .wire = WEFT_WIRE_INT8, .scatters = scatters, .op = ReduceOp::average};
        const double without = relative_error(sum.run(device), sum.exact(device));
        const auto feedback = device.upload(std::vector<float>(sum.input_count(device)));
        sum.feedback = feedback.get();
        Values mean(sum.count);
        for (int call = 0; call < kCalls; ++call)
          std::ranges::transform(mean, sum.run(device), mean.begin(),
                                 [](double a, double b) { return a + b / kCalls; });
        EXPECT_LT(relative_error(mean, sum.exact(device)), 1.5 * without / kCalls);
      }
    });
  }
}

TEST_P(Precision, NothingIsRoundedInsideAHostOrInReproducibleMode) {
  JobShape reproducible = on_hosts({0, 1, 1});
  reproducible.reproducible = true;
  for (const JobShape& job : {JobShape{.ranks = 3}, reproducible}) {
    on_ranks(job, [](const Device& device) {
      const Sum sum{.wire = WEFT_WIRE_INT8};
      EXPECT_EQ(sum.run(device), sum.exact(device));
    });
  }
}

TEST_P(Precision, AFormatThatIsNoShorterIsNotUsed) {
  on_ranks(on_hosts({0, 1}), [](const Device& device) {
    const Inputs largest = [](size_t count, int rank) { return Values(count, rank == 0 ? 65504 : 0); };
    const Sum sum{.count = 64, .type = DataType::float16, .wire = WEFT_WIRE_BFLOAT16, .inputs = largest};
    EXPECT_EQ(sum.run(device), Values(64, 65504));
  });
}

TEST_P(Precision, ARankWithAnotherFormatIsNamed) {
  for (const JobShape& job : {JobShape{.ranks = 3}, on_hosts({0, 1, 2})}) {
    on_ranks(job, [](const Device& device) {
      const Sum sum{.wire = device.comm().rank() == 1 ? WEFT_WIRE_BFLOAT16 : WEFT_WIRE_INT8};
      const Error error = error_of([&] { sum.run(device); });
      EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH);
      EXPECT_EQ(error.culprit(), 1);
      EXPECT_THAT(error.what(), HasSubstr("wire=bfloat16"));
    });
  }
}

TEST_P(Precision, BadArgumentsLeaveTheCommunicatorUsable) {
  on_ranks(on_hosts({0, 1}), [](const Device& device) {
    const auto buffer = device.allocate(64);
    const auto attempt = [&](weft_reduce_args args) {
      args.struct_size = sizeof args;
      args.in = args.out = buffer.get();
      check(weft_all_reduce_ex(device.comm().get(), &args, device.stream()));
    };
    const auto refusal = [&](const weft_reduce_args& args) {
      return std::string(error_of([&] { attempt(args); }).what());
    };
    auto* const floats = reinterpret_cast<float*>(buffer.get());
    EXPECT_THAT(refusal({.count = 4, .dtype = WEFT_INT32, .wire = WEFT_WIRE_INT8}),
                HasSubstr("not for sum of int32"));
    EXPECT_THAT(refusal({.dtype = WEFT_FLOAT16, .op = WEFT_MAX, .wide_output = 1}), HasSubstr("not for max"));
    EXPECT_THAT(refusal({.dtype = WEFT_FLOAT32, .wire = 3}), HasSubstr("wire format is 3"));
    EXPECT_THAT(refusal({.count = 4, .dtype = WEFT_FLOAT16, .wide_output = 1}), HasSubstr("overlap"));
    EXPECT_THAT(refusal({.dtype = WEFT_FLOAT32, .feedback = floats}), HasSubstr("needs a wire format"));
    EXPECT_THAT(refusal({.count = 4, .dtype = WEFT_FLOAT32, .wire = WEFT_WIRE_INT8, .feedback = floats}),
                HasSubstr("overlaps"));
    attempt({.dtype = WEFT_FLOAT16, .wide_output = 1, .wire = WEFT_WIRE_INT8});
    device.finish();
  });
}

TEST(PrecisionOnHost, Int8sErrorDoesNotGrowWithTheRanks) {
  for (const int ranks : {2, 8, 64}) {
    std::vector<int> hosts(ranks);
    for (int rank = 0; rank < ranks; ++rank) hosts[rank] = ranks > 8 ? rank / 4 : rank;
    JobShape job = on_hosts(hosts);
    job.agents = false;
    run_job(job, [&](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, WEFT_MEMORY_HOST);
      for (const auto& [inputs, limit] : {std::pair{kGaussian, 0.01}, {kStudent, 0.013}}) {
        const Sum sum{.count = 1 << 16, .wire = WEFT_WIRE_INT8, .inputs = inputs};
        const Values got = sum.run(device);
        if (rank.index() == 0) {
          EXPECT_LT(relative_error(got, sum.exact(device)), limit) << ranks << " ranks";
        }
      }
      comm.barrier();
    });
  }
}

}  // namespace
}  // namespace weft::testing
