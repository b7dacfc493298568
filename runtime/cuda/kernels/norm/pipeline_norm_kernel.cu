// The norm of many rows. A slice is whole rows, whose pieces belong to the ranks in turn. They are
// contributed, folded and collected as in a plain all-reduce. A step later the block has their squares, and
// normalises them.
#include "runtime/cuda/kernels/norm/row_values.cuh"
#include "runtime/cuda/kernels/primitives/block_fold.cuh"
#include "runtime/cuda/kernels/primitives/steps.cuh"

namespace weft::cuda {
namespace {

constexpr int kRunBytes = kWarp * sizeof(uint4);
constexpr int kRuns = kNormPipelinePieceBytes / kRunBytes;  // of a piece
constexpr int kWorkers = kCudaWorkerThreads / kWarp;

template <class T>
using Run = RowValues<T, uint4>;

// `sum_at(run)` loads the ranks' sum. Returns the sum of the piece's squares.
template <class T, class SumAt>
__device__ __forceinline__ float add_residual(const NormArguments& arguments, int row, int piece,
                                              const SumAt& sum_at) {
  uint4 sums[kRuns];
  uint4 residuals[kRuns];
#pragma unroll
  for (int i = 0; i < kRuns; ++i) {
    sums[i] = sum_at(i);
    residuals[i] = Run<T>(arguments, row, piece * kRuns + i).residual();
  }
  float squares[kRuns];
#pragma unroll
  for (int i = 0; i < kRuns; ++i)
    squares[i] = Run<T>(arguments, row, piece * kRuns + i).add(sums[i], residuals[i]);
  return fold_subtree<kRuns>(
      0, kRuns, [&](int i) { return squares[i]; }, [](float a, float b) { return a + b; });
}

template <class T, class Inverse>
__device__ __forceinline__ void normalise_piece(const NormArguments& arguments, int row, int piece,
                                                const Inverse& inverse_rms) {
  uint4 residuals[kRuns];
  uint4 weights[kRuns];
#pragma unroll
  for (int i = 0; i < kRuns; ++i) {
    residuals[i] = Run<T>(arguments, row, piece * kRuns + i).new_residual();
    weights[i] = Run<T>(arguments, row, piece * kRuns + i).weight();
  }
  const float inverse = inverse_rms();
#pragma unroll
  for (int i = 0; i < kRuns; ++i)
    Run<T>(arguments, row, piece * kRuns + i).normalise(residuals[i], weights[i], inverse);
}

struct Squares {
  float of_pieces[2][kMostNormPieces];  // for one slice, and for the one before
};

template <class T>
class Slice {
 public:
  __device__ Slice(const NormArguments& arguments, Round round)
      : arguments_(arguments),
        team_(arguments.team),
        slot_(round.slot),
        first_row_(round.slice * arguments.run),
        pieces_(min(arguments.run, arguments.norm.tokens - first_row_) * arguments.pieces),
        first_owner_(first_row_ * arguments.pieces % team_.ranks) {}

  __device__ __noinline__ static void contribute(const NormArguments& arguments, Round round) {
    const Slice slice(arguments, round);
    slice.for_each_piece(0, [&](int index, int row, int piece) {
      uint4 values[kRuns];
#pragma unroll
      for (int i = 0; i < kRuns; ++i) values[i] = Run<T>(arguments, row, piece * kRuns + i).input();
      std::byte* const to = slice.staged(index, arguments.team.rank);
#pragma unroll
      for (int i = 0; i < kRuns; ++i) store_data(to + i * kRunBytes, values[i], evict_normal());
    });
  }

  __device__ __noinline__ static void fold(const NormArguments& arguments, Round round) {
    const Slice slice(arguments, round);
    const int ranks = arguments.team.ranks;
    const int first = wrap(arguments.team.rank + ranks - slice.first_owner_, ranks);
    const Cells cells{slice.cell(arguments.team.rank, 0), arguments.slices.bytes, ranks};
    fold_bytes<T, ReduceOp::sum>(cells, (slice.pieces_ - first + ranks - 1) / ranks * kNormPipelinePieceBytes,
                                 true);
  }

  __device__ __noinline__ static void collect(const NormArguments& arguments, Round round, float* squares) {
    const Slice slice(arguments, round);
    slice.for_each_piece(kWorkers / 3, [&](int index, int row, int piece) {
      const std::byte* const from = slice.staged(index, arguments.team.ranks);
      const float sum = add_residual<T>(arguments, row, piece, [&](int i) {
        return load_data<uint4>(from + i * kRunBytes, evict_normal());
      });
      if (lane() == 0) squares[index] = sum;
    });
  }

  // Each thread reads what it has written itself.
  __device__ __noinline__ static void normalise(const NormArguments& arguments, Round round,
                                                const float* squares) {
    Slice(arguments, round).for_each_piece(kWorkers / 3, [&](int index, int row, int piece) {
      normalise_piece<T>(arguments, row, piece, [&] {
        return arguments.norm.inverse_rms(sum_in_order(arguments.pieces, squares + index - piece));
      });
    });
  }

 private:
  // For fold_bytes(): a cell for each rank's contributions, and then one for their sums.
  struct Cells {
    __device__ int ranks() const { return count; }
    __device__ static ReduceOp op() { return ReduceOp::sum; }
    __device__ static int threads() { return kCudaWorkerThreads; }
    template <class Raw>
    __device__ Raw load(int rank, int at) const {
      return load_data<Raw>(first + rank * bytes + at, evict_first());
    }
    template <int MostRanks, class Raw>
    __device__ void deliver(int at, Raw sum) const {
      store_data(first + count * bytes + at, sum, evict_normal());
    }

    std::byte* first;
    uint32_t bytes;
    int count;
  };

  // Stages begin with different warps, so that their odd pieces do not all fall to the same ones.
  template <class Visit>
  __device__ __forceinline__ void for_each_piece(int first_warp, const Visit& visit) const {
#pragma unroll 1
    for (int index = wrap(threadIdx.x / kWarp + first_warp, kWorkers); index < pieces_; index += kWorkers) {
      const int row = unsigned(index) / arguments_.pieces;
      visit(index, first_row_ + row, index - row * arguments_.pieces);
    }
  }

  __device__ std::byte* cell(int owner, int index) const {
    return team_.workspace(owner).staging + (slot_ * (team_.ranks + 1) + index) * arguments_.slices.bytes;
  }
  // This lane's first bytes of a piece, in one of its owner's cells.
  __device__ std::byte* staged(int piece, int index) const {
    const int turn = unsigned(piece) / team_.ranks;
    return cell(wrap(first_owner_ + piece - turn * team_.ranks, team_.ranks), index) +
           turn * kNormPipelinePieceBytes + lane() * sizeof(uint4);
  }

  const NormArguments& arguments_;
  const TeamView& team_;
  int slot_;
  int first_row_;
  int pieces_;
  int first_owner_;
};

template <class T>
__device__ __forceinline__ void pass_through_staging(const NormArguments& arguments, CallBlock& block) {
  auto& squares = block_shared<Squares>().of_pieces;
  int collected = 0;
  Round last{};
  const auto normalise_last = [&] {
    if (collected > 0) Slice<T>::normalise(arguments, last, squares[(collected - 1) & 1]);
  };
  run_steps(
      block, arguments.slices, true, kWorkers, Everyone(),
      [&](Round round) { Slice<T>::contribute(arguments, round); },
      [&](Round round) { Slice<T>::fold(arguments, round); },
      [&](Round round) {
        normalise_last();
        Slice<T>::collect(arguments, last = round, squares[collected++ & 1]);
      });
  if (block.sync()) normalise_last();
}

template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    pipeline_norm(const NormArguments __grid_constant__ arguments) {
  CallBlock block(arguments.team, arguments.signature);
  const HeaderExchange headers(block, {.signature = arguments.signature});
  block.begin();
  if (!block.failed()) {
    headers.announce(block);
    if (headers.meet(block, [] { return true; })) pass_through_staging<T>(arguments, block);
  }
  block.leave(NanNorm{arguments});
}

// A block takes a row at a time, and of a long one kMostNormPieces at a time.
template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads)
    local_norm(const NormArguments __grid_constant__ arguments) {
  float* const squares = block_shared<Squares>().of_pieces[0];
  const int warp = threadIdx.x / kWarp;
  const int warps = blockDim.x / kWarp;
  for (int row = blockIdx.x; row < arguments.norm.tokens; row += gridDim.x) {
    const auto add_part = [&](int part) {
      const int first = part * kMostNormPieces;
      const int count = min(kMostNormPieces, arguments.pieces - first);
      __syncthreads();
      for (int index = warp; index < count; index += warps) {
        const int piece = first + index;
        const float sum = add_residual<T>(
            arguments, row, piece, [&](int i) { return Run<T>(arguments, row, piece * kRuns + i).input(); });
        if (lane() == 0) squares[index] = sum;
      }
      __syncthreads();
      return sum_in_order(count, squares);
    };
    const float inverse =
        arguments.norm.inverse_rms(fold_tree<16>((arguments.pieces + kMostNormPieces - 1) / kMostNormPieces,
                                                 add_part, [](float a, float b) { return a + b; }));
    for (int piece = warp; piece < arguments.pieces; piece += warps)
      normalise_piece<T>(arguments, row, piece, [&] { return inverse; });
  }
}

}  // namespace

EntryPoint<NormArguments> pipeline_norm_kernel(DataType type) {
  return {type == DataType::bfloat16  ? kListed<pipeline_norm<BFloat16>>
          : type == DataType::float16 ? kListed<pipeline_norm<Float16>>
                                      : kListed<pipeline_norm<float>>};
}

EntryPoint<NormArguments> local_norm_kernel(DataType type) {
  return {type == DataType::bfloat16  ? kListed<local_norm<BFloat16>>
          : type == DataType::float16 ? kListed<local_norm<Float16>>
                                      : kListed<local_norm<float>>};
}

}  // namespace weft::cuda
