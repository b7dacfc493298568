// A libnccl.so.2 for the simulated machine. Like NCCL, it compares nothing, has no deadline, sums in an order
// of its own, and blocks a caller until the peer of its first transfer has made one too. It fails as soon as
// a call is enqueued after a peer has aborted, and refuses the calls after that.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <set>
#include <span>
#include <thread>

#include "collectives/fold.h"
#include "support/error.h"
#include "support/file_descriptor.h"
#include "tests/simulator/threads.h"
#include "transport/nccl/abi.h"

namespace weft::nccl {
namespace {

using namespace simulator;
using Bytes = std::vector<std::byte>;

constexpr Op kFirstScaledSum = 5;

// From one rank to another. Nothing marks where a message ends.
struct Pipe {
  std::atomic<bool> is_connected;
  std::atomic<bool> is_closed;
  std::atomic<size_t> written;
  std::atomic<size_t> read;
  std::array<std::byte, 128 << 10> ring;
};

struct Move {
  int peer;
  bool sends;
  std::byte* data;
  size_t bytes;
};

}  // namespace

// Never freed, since graphs may outlive it.
struct OpaqueComm {
  Pipe& pipe(bool for_transfers, int from, int to) const {
    return pipes[(for_transfers * size + from) * size + to];
  }

  // In a kernel. It returns early after an abort.
  void carry(std::vector<Move> moves, bool for_transfers = false) const {
    for (; !moves.empty() && !*aborted; yield()) {
      std::set<std::pair<int, bool>> served;
      for (Move& move : moves) {
        if (!served.emplace(move.peer, move.sends).second) continue;
        Pipe& way = move.sends ? pipe(for_transfers, rank, move.peer) : pipe(for_transfers, move.peer, rank);
        std::atomic<size_t>& count = move.sends ? way.written : way.read;
        const size_t filled = way.written - way.read;
        const size_t at = count % way.ring.size();
        const size_t bytes =
            std::min({move.bytes, way.ring.size() - at, move.sends ? way.ring.size() - filled : filled});
        move.sends ? std::copy_n(move.data, bytes, &way.ring[at])
                   : std::copy_n(&way.ring[at], bytes, move.data);
        count += bytes;
        move = {move.peer, move.sends, move.data + bytes, move.bytes - bytes};
        running.has_worked |= bytes > 0;
      }
      std::erase_if(moves, [](const Move& move) { return move.bytes == 0; });
    }
  }

  int rank;
  int size;
  Pipe* pipes;
  std::shared_ptr<std::atomic<bool>> aborted;
  bool is_blocking;
  int device;
  std::vector<std::array<std::byte, 8>> factors;
  std::atomic<Result> state = Result::success;
};

namespace {

struct Group {
  int depth = 0;
  Comm comm = nullptr;
  Stream stream = nullptr;
  std::vector<Move> moves;
};
thread_local Group group;

std::atomic<int> communicators_started = 0;

// In a kernel.
std::byte* bytes_at(const void* buffer, size_t bytes) {
  return bytes == 0 ? nullptr : static_cast<std::byte*>(reach<&LinkBytes::read>(buffer, bytes, 1));
}

size_t size_of(Type type) { return size_of(static_cast<DataType>(type)); }

Result launch(Comm comm, Stream stream, std::function<void()> body) {
  if (*comm->aborted) return Result::invalid_argument;
  if (comm->state != Result::success) return comm->state;
  for (int peer = 0; peer < comm->size; ++peer) {
    if (comm->pipe(false, peer, peer).is_closed) comm->state = Result::remote_error;
  }
  if (launch_function(std::move(body), static_cast<cudaStream_t>(stream)) != cudaSuccess)
    return Result::cuda_error;
  return comm->is_blocking ? Result::success : Result::in_progress;
}

template <class T>
T fold_one_by_one(const T* first, size_t stride, const OpaqueComm& comm, Op op) {
  auto total = widen(first[comm.rank * stride]);
  for (int step = 1; step < comm.size; ++step) {
    const auto next = widen(first[(comm.rank + step) % comm.size * stride]);
    switch (static_cast<ReduceOp>(op < kFirstScaledSum ? op : 0)) {
      case ReduceOp::product: total = combine<ReduceOp::product>(total, next); break;
      case ReduceOp::max: total = combine<ReduceOp::max>(total, next); break;
      case ReduceOp::min: total = combine<ReduceOp::min>(total, next); break;
      default: total = combine<ReduceOp::sum>(total, next);
    }
  }
  return narrow<T>(op == static_cast<Op>(ReduceOp::average) ? divide(total, comm.size) : total);
}

// Each rank folds a share. Every rank gets all shares, or only `root` does, or with `scatters` each keeps its
// own.
Result reduce(const void* in, void* out, size_t count, Type type, Op op, Comm comm, Stream stream, int root,
              bool scatters) {
  const auto factor =
      op >= kFirstScaledSum ? comm->factors.at(op - kFirstScaledSum) : std::array<std::byte, 8>{};
  return launch(comm, stream, [=] {
    const size_t share = (count + comm->size - 1) / comm->size * size_of(type);
    const size_t bytes = count * size_of(type);
    Bytes mine(share * comm->size);
    Bytes theirs(mine.size());
    Bytes result(share);
    std::copy_n(bytes_at(in, bytes), bytes, mine.begin());
    std::vector<Move> moves;
    for (int peer = 0; peer < comm->size; ++peer)
      moves.insert(moves.end(),
                   {{peer, true, &mine[peer * share], share}, {peer, false, &theirs[peer * share], share}});
    visit_type(static_cast<DataType>(type), [&]<class T>(std::type_identity<T>) {
      for (T& value : std::span(reinterpret_cast<T*>(mine.data()), op >= kFirstScaledSum ? count : 0))
        value = narrow<T>(
            combine<ReduceOp::product>(widen(value), widen(*reinterpret_cast<const T*>(factor.data()))));
      comm->carry(moves);
      for (size_t index = 0; index < share / sizeof(T); ++index)
        reinterpret_cast<T*>(result.data())[index] =
            fold_one_by_one(reinterpret_cast<T*>(theirs.data()) + index, share / sizeof(T), *comm, op);
    });
    if (scatters) return void(std::ranges::copy(result, bytes_at(out, share)));
    const bool gets_all = root < 0 || root == comm->rank;
    std::erase_if(moves,
                  [&](const Move& move) { return move.sends ? root >= 0 && move.peer != root : !gets_all; });
    for (Move& move : moves) move.data = move.sends ? result.data() : move.data;
    comm->carry(moves);
    if (gets_all) std::copy_n(theirs.begin(), bytes, bytes_at(out, bytes));
  });
}

// To each rank from `root` or, if that is negative, from every rank.
Result spread(const void* in, void* out, size_t bytes, int root, Comm comm, Stream stream) {
  return launch(comm, stream, [=] {
    std::vector<Move> moves;
    for (int peer = 0; peer < comm->size; ++peer) {
      if (root < 0 || root == comm->rank) moves.push_back({peer, true, bytes_at(in, bytes), bytes});
      if (root < 0 || root == peer)
        moves.push_back(
            {peer, false, bytes_at(static_cast<std::byte*>(out) + (root < 0) * peer * bytes, bytes), bytes});
    }
    comm->carry(moves);
  });
}

Result end_group() {
  if (--group.depth > 0 || group.moves.empty()) return Result::success;
  const auto [depth, comm, stream, moves] = std::exchange(group, {});
  for (const Move& move : moves) comm->pipe(true, comm->rank, move.peer).is_connected = true;
  for (const Move& move : moves) {
    while (comm->is_blocking && !comm->pipe(true, move.peer, comm->rank).is_connected && !*comm->aborted)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return launch(comm, stream, [comm = comm, moves = moves] {
    std::vector<Move> located = moves;
    for (Move& move : located) move.data = bytes_at(move.data, move.bytes);
    comm->carry(located, true);
  });
}

Result transfer(const Move& move, Comm comm, Stream stream) {
  group.moves.push_back(move);
  group = {group.depth + 1, comm, stream, std::move(group.moves)};
  return end_group();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int simulated_nccl_communicators_started() { return communicators_started; }

Result ncclGetVersion(int* version) { return *version = 22809, Result::success; }
const char* ncclGetErrorString(Result) { return "an error in the stand-in for NCCL"; }
const char* ncclGetLastError(Comm) { return ""; }

// The path of the file that holds the pipes.
Result ncclGetUniqueId(UniqueId* id) {
  *id = {};
  fmt::format("/proc/{}/fd/{}", ::getpid(), ::memfd_create("nccl", MFD_CLOEXEC))
      .copy(id->bytes.data(), id->bytes.size());
  return Result::success;
}

Result ncclCommInitRankConfig(Comm* comm, int size, UniqueId id, int rank, Config* config) {
  if (std::getenv("SIMULATED_NCCL_FAILS") != nullptr) return Result::system_error;
  ++communicators_started;
  const FileDescriptor file(::open(id.bytes.data(), O_RDWR | O_CLOEXEC), "open NCCL's pipes");
  const size_t bytes = sizeof(Pipe) * 2 * size * size;
  if (::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) return Result::system_error;
  const char* const blocking = std::getenv("NCCL_COMM_BLOCKING");
  *comm = new OpaqueComm{
      rank, size,
      static_cast<Pipe*>(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)),
      std::make_shared<std::atomic<bool>>(), blocking != nullptr ? *blocking == '1' : config->blocking != 0};
  cudaGetDevice(&(*comm)->device);
  (*comm)->pipe(false, rank, rank).is_connected = true;
  for (int peer = 0; peer < size; ++peer) {
    while (!(*comm)->pipe(false, peer, peer).is_connected)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return Result::success;
}

// Only for a part that is never called, and that shares its parent's abort flag.
Result ncclCommSplit(Comm comm, int, int, Comm* part, Config*) {
  return *part = new OpaqueComm{0, 1, nullptr, comm->aborted, true}, Result::success;
}

Result ncclCommCount(Comm comm, int* size) { return *size = comm->size, Result::success; }
Result ncclCommUserRank(Comm comm, int* rank) { return *rank = comm->rank, Result::success; }
Result ncclCommCuDevice(Comm comm, int* device) { return *device = comm->device, Result::success; }
Result ncclCommAbort(Comm comm) {
  if (comm->pipes != nullptr) comm->pipe(false, comm->rank, comm->rank).is_closed = true;
  return *comm->aborted = true, Result::success;
}
Result ncclCommDestroy(Comm) { return Result::success; }
Result ncclCommGetAsyncError(Comm comm, Result* state) { return *state = comm->state, Result::success; }

Result ncclRedOpCreatePreMulSum(Op* op, void* factor, Type type, int, Comm comm) {
  *op = kFirstScaledSum + static_cast<Op>(comm->factors.size());
  std::memcpy(comm->factors.emplace_back().data(), factor, size_of(type));
  return Result::success;
}
Result ncclRedOpDestroy(Op, Comm) { return Result::success; }

Result ncclAllReduce(const void* in, void* out, size_t count, Type type, Op op, Comm comm, Stream stream) {
  return reduce(in, out, count, type, op, comm, stream, -1, false);
}
Result ncclReduce(const void* in, void* out, size_t count, Type type, Op op, int root, Comm comm,
                  Stream stream) {
  return reduce(in, out, count, type, op, comm, stream, root, false);
}
Result ncclReduceScatter(const void* in, void* out, size_t count, Type type, Op op, Comm comm,
                         Stream stream) {
  return reduce(in, out, count * comm->size, type, op, comm, stream, -1, true);
}
Result ncclAllGather(const void* in, void* out, size_t count, Type type, Comm comm, Stream stream) {
  return spread(in, out, count * size_of(type), -1, comm, stream);
}
Result ncclBroadcast(const void* in, void* out, size_t count, Type type, int root, Comm comm, Stream stream) {
  return spread(in, out, count * size_of(type), root, comm, stream);
}

Result ncclGroupStart() { return ++group.depth, Result::success; }
Result ncclGroupEnd() { return end_group(); }
Result ncclSend(const void* in, size_t count, Type type, int peer, Comm comm, Stream stream) {
  return transfer({peer, true, static_cast<std::byte*>(const_cast<void*>(in)), count * size_of(type)}, comm,
                  stream);
}
Result ncclRecv(void* out, size_t count, Type type, int peer, Comm comm, Stream stream) {
  return transfer({peer, false, static_cast<std::byte*>(out), count * size_of(type)}, comm, stream);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace weft::nccl
