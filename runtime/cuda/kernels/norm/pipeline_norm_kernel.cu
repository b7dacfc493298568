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
// To spare L2, the first pieces of a slice wait for their norm in shared memory, as
// far as that goes without asking for more than the usual 48 KiB.
constexpr int kKeptPieces = 21;

using Piece = Lanes<uint4, kRuns>;

struct Squares {
  float of_pieces[2][kMostNormPieces];  // for one slice, and for the one before
};
struct Kept {
  uint4 runs[kKeptPieces][kRuns][kWarp];
};

// From what RowValues::add() returns.
__device__ float squares_of_piece(float of_run) {
  const float of_two = of_run + __shfl_xor_sync(kAllLanes, of_run, 1);
  return of_two + __shfl_xor_sync(kAllLanes, of_two, 2);
}

template <class T, bool IsAligned>
class Slice {
 public:
  __device__ Slice(const NormArguments& arguments, Round round)
      : arguments_(arguments),
        team_(arguments.team),
        slot_(round.slot),
        first_row_(round.slice * arguments.run),
        pieces_(min(arguments.run, arguments.norm.tokens - first_row_) * arguments.pieces),
        first_owner_(first_row_ * arguments.pieces % team_.ranks) {}

  __device__ __forceinline__ static void contribute(const NormArguments& arguments, Round round) {
    const Slice slice(arguments, round);
    slice.template for_each_piece<kWorkers>([&](int index, int /*in_row*/, const Values& values) {
      const Piece input = values.input();
      std::byte* const to = slice.staged(index, arguments.team.rank);
#pragma unroll
      for (int i = 0; i < kRuns; ++i) store_data(to + i * kRunBytes, input.at[i], evict_normal());
    });
  }

  __device__ __forceinline__ static void fold(const NormArguments& arguments, Round round) {
    const Slice slice(arguments, round);
    const int ranks = arguments.team.ranks;
    const int first = wrap(arguments.team.rank + ranks - slice.first_owner_, ranks);
    const Cells cells{arguments, slice.cell(arguments.team.rank, 0)};
    fold_bytes<T, ReduceOp::sum>(cells, (slice.pieces_ - first + ranks - 1) / ranks * kNormPipelinePieceBytes,
                                 true);
  }

  __device__ __forceinline__ static void collect(const NormArguments& arguments, Round round,
                                                 float* squares) {
    const Slice slice(arguments, round);
    slice.template for_each_piece<kWorkers + 1>([&](int index, int /*in_row*/, const Values& values) {
      const std::byte* const from = slice.staged(index, arguments.team.ranks);
      Piece sums;
#pragma unroll
      for (int i = 0; i < kRuns; ++i) sums.at[i] = load_data<uint4>(from + i * kRunBytes, evict_normal());
      const bool is_kept = index < kKeptPieces;
      const float sum =
          squares_of_piece(values.add(sums, values.residual(), is_kept ? evict_first() : evict_normal()));
      if (lane() == 0) squares[index] = sum;
#pragma unroll
      for (int i = 0; is_kept && i < kRuns; ++i) block_shared<Kept>().runs[index][i][lane()] = sums.at[i];
    });
  }

  // Each thread reads what it has written itself.
  __device__ __forceinline__ static void normalise(const NormArguments& arguments, Round round,
                                                   const float* squares) {
    Slice(arguments, round)
        .template for_each_piece<kWorkers + 1>([&](int index, int in_row, const Values& values) {
          Piece residual;
          if (index >= kKeptPieces) residual = values.new_residual();
#pragma unroll
          for (int i = 0; index < kKeptPieces && i < kRuns; ++i)
            residual.at[i] = block_shared<Kept>().runs[index][i][lane()];
          const Piece weights = values.weights();
          values.normalise(
              residual, weights,
              arguments.norm.inverse_rms(sum_in_order(arguments.pieces, squares + index - in_row)));
        });
  }

 private:
  using Values = RowValues<T, uint4, IsAligned>;
  static_assert(Values::kRuns == kRuns);

  // For fold_bytes(): a cell for each rank's contributions, and then one for their sums. A rank stages its
  // own too: that was faster than finding them again in the rows.
  struct Cells {
    __device__ int ranks() const { return arguments.team.ranks; }
    __device__ static ReduceOp op() { return ReduceOp::sum; }
    __device__ static int threads() { return kCudaWorkerThreads; }
    template <class Raw>
    __device__ Raw load(int rank, int at) const {
      return load_data<Raw>(first + rank * arguments.slices.bytes + at, evict_first());
    }
    template <int MostRanks, class Raw>
    __device__ void deliver(int at, Raw sum) const {
      store_data(first + ranks() * arguments.slices.bytes + at, sum, evict_normal());
    }

    const NormArguments& arguments;
    std::byte* first;
  };

  // The last warps come first, as they have the least to fold.
  template <int Warps, class Visit>
  __device__ __forceinline__ void for_each_piece(const Visit& visit) const {
#pragma unroll 1
    for (int index = Warps - 1 - threadIdx.x / kWarp; index < pieces_; index += Warps) {
      const int row = unsigned(index) / arguments_.pieces;
      const int in_row = index - row * arguments_.pieces;
      visit(index, in_row, Values(arguments_, first_row_ + row, in_row * kRuns));
    }
  }

  __device__ std::byte* cell(int owner, int index) const {
    return team_.workspace(owner).staging + (slot_ * (team_.ranks + 1) + index) * arguments_.slices.bytes;
  }
  // This lane's first bytes of a piece, in one of its owner's cells.
  __device__ std::byte* staged(int piece, int index) const {
    const int owner = wrap(first_owner_ + unsigned(piece) % team_.ranks, team_.ranks);
    return cell(owner, index) + unsigned(piece) / team_.ranks * kNormPipelinePieceBytes +
           lane() * sizeof(uint4);
  }

  const NormArguments& arguments_;
  const TeamView& team_;
  int slot_;
  int first_row_;
  int pieces_;
  int first_owner_;
};

template <class T, bool IsAligned>
__device__ __forceinline__ void pass_through_staging(const NormArguments& arguments, CallBlock& block) {
  auto& squares = block_shared<Squares>().of_pieces;
  int collected = 0;
  Round last{};
  const auto normalise_last = [&] {
    if (collected > 0) Slice<T, IsAligned>::normalise(arguments, last, squares[(collected - 1) & 1]);
  };
  run_steps<true>(
      block, arguments.slices, true, kWorkers, Everyone(),
      [&](Round round) { Slice<T, IsAligned>::contribute(arguments, round); },
      [&](Round round) { Slice<T, IsAligned>::fold(arguments, round); },
      [&](Round round) {
        normalise_last();
        Slice<T, IsAligned>::collect(arguments, last = round, squares[collected++ & 1]);
      });
  if (block.sync()) normalise_last();
}

template <class T, bool IsAligned>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    pipeline_norm(const NormArguments __grid_constant__ arguments) {
  CallBlock block(arguments.team, arguments.signature);
  const HeaderExchange headers(block, {.signature = arguments.signature});
  block.begin();
  if (!block.failed()) {
    headers.announce(block);
    if (headers.meet(block, [] { return true; })) pass_through_staging<T, IsAligned>(arguments, block);
  }
  block.leave(NanNorm{arguments});
}

// A block takes a row at a time, and of a long one kMostNormPieces at a time.
template <class T, bool IsAligned>
__global__ void __launch_bounds__(kCudaBlockThreads)
    local_norm(const NormArguments __grid_constant__ arguments) {
  using Values = RowValues<T, uint4, IsAligned>;
  float* const squares = block_shared<Squares>().of_pieces[0];
  const int warp = threadIdx.x / kWarp;
  const int warps = blockDim.x / kWarp;
  for (int row = blockIdx.x; row < arguments.norm.tokens; row += gridDim.x) {
    const auto add_part = [&](int part) {
      const int first = part * kMostNormPieces;
      const int count = min(kMostNormPieces, arguments.pieces - first);
      __syncthreads();
      for (int index = warp; index < count; index += warps) {
        const Values values(arguments, row, (first + index) * kRuns);
        Piece sums = values.input();
        const float sum = squares_of_piece(values.add(sums, values.residual(), evict_normal()));
        if (lane() == 0) squares[index] = sum;
      }
      __syncthreads();
      return sum_in_order(count, squares);
    };
    const float inverse =
        arguments.norm.inverse_rms(fold_tree<16>((arguments.pieces + kMostNormPieces - 1) / kMostNormPieces,
                                                 add_part, [](float a, float b) { return a + b; }));
    for (int piece = warp; piece < arguments.pieces; piece += warps) {
      const Values values(arguments, row, piece * kRuns);
      values.normalise(values.new_residual(), values.weights(), inverse);
    }
  }
}

}  // namespace

EntryPoint<NormArguments> pipeline_norm_kernel(const NormArguments& arguments) {
  return entry_point_of(arguments, []<class T, class IsAligned>(T, IsAligned) {
    return kListed<pipeline_norm<T, IsAligned::value>>;
  });
}
EntryPoint<NormArguments> local_norm_kernel(const NormArguments& arguments) {
  return entry_point_of(arguments, []<class T, class IsAligned>(T, IsAligned) {
    return kListed<local_norm<T, IsAligned::value>>;
  });
}

}  // namespace weft::cuda
