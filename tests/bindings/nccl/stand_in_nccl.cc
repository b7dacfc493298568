// Built as a shared library, so that the front end finds it as it finds the real one.
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "tests/bindings/nccl/stand_in.h"

namespace weft::nccl_front {

struct Meeting {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<int, std::vector<std::string>> pieces;  // by rank, then by round
};

namespace {

constexpr Op kFirstUserOp = 5;

struct Launch {
  std::string name;
  Comm comm;
  FakeStream* stream;
};

thread_local int depth = 0;
thread_local Result group_error = Result::success;
thread_local std::vector<Launch> launches;
thread_local std::vector<std::pair<WindowHandle*, void*>> windows;  // a window's handle is its buffer

Result end_group(bool simulated) {
  if (depth == 0) return Result::invalid_usage;
  if (--depth > 0) return Result::success;
  const std::vector<Launch> all = std::exchange(launches, {});
  Result result = std::exchange(group_error, Result::success);
  for (const auto& [handle, buffer] : std::exchange(windows, {})) {
    if (!is_error(result)) *handle = static_cast<WindowHandle>(buffer);
  }
  if (is_error(result)) return result;
  std::map<FakeStream*, std::string> kernels;
  for (const Launch& launch : all) {
    kernels[launch.stream].append(" ").append(launch.name);
    if (launch.comm->blocking) continue;
    launch.comm->busy_polls = 3;
    result = Result::in_progress;
  }
  for (const auto& [stream, names] : kernels) {
    if (stream != nullptr) stream->launches.push_back((simulated ? "simulated" : "nccl") + names);
  }
  return result;
}

// As the real NCCL does, this asks through the public symbol, which the front end has replaced.
Result readiness(Comm comm) {
  Result state = Result::success;
  ncclCommGetAsyncError(comm, &state);
  return state == Result::in_progress ? Result::invalid_argument : state;
}

Result enqueue(const std::string& name, Comm comm, Stream stream, int root = 0, Op op = 0) {
  Result result = comm == nullptr || comm->freed ? Result::invalid_argument
                  : comm->revoked                ? Result::invalid_usage
                                                 : readiness(comm);
  if (!is_error(result) && (root >= comm->size || (op >= kFirstUserOp && comm->live_ops == 0)))
    result = Result::invalid_argument;
  ++depth;
  if (is_error(result)) group_error = result;
  launches.push_back({name, comm, static_cast<FakeStream*>(stream)});
  const Result ended = end_group(false);
  return is_error(result) ? result : ended;
}

bool gather(const void* in, void* out, size_t bytes, OpaqueComm& comm) {
  Meeting& meeting = *comm.meeting;
  std::unique_lock lock(meeting.mutex);
  const size_t round = meeting.pieces[comm.rank].size();
  meeting.pieces[comm.rank].emplace_back(static_cast<const char*>(in), bytes);
  meeting.changed.notify_all();
  for (int peer = 0; peer < comm.size; ++peer) {
    meeting.changed.wait(lock, [&] { return comm.freed || meeting.pieces[peer].size() > round; });
    if (comm.freed) return false;
    meeting.pieces[peer][round].copy(static_cast<char*>(out) + peer * bytes, bytes);
  }
  return true;
}

Result free_comm(Comm comm) {
  const std::scoped_lock lock(comm->meeting->mutex);
  comm->freed = true;
  comm->meeting->changed.notify_all();
  return Result::success;
}

Result answer(int* place, int value) {
  *place = value;
  return Result::success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

void stand_in_connect(OpaqueComm* comms, int size) {
  const auto meeting = std::make_shared<Meeting>();
  for (int rank = 0; rank < size; ++rank) {
    comms[rank].meeting = meeting;
    comms[rank].rank = rank;
    comms[rank].size = size;
    comms[rank].freed = false;
  }
}

int stand_in_group_depth() { return depth; }
Result ncclFutureSignal(Comm comm, Stream stream) { return enqueue("signal", comm, stream); }

WEFT_API Result ncclGetVersion(int* version) { return answer(version, 22809); }
WEFT_API Result ncclCommCount(Comm comm, int* size) { return answer(size, comm->size); }
WEFT_API Result ncclCommUserRank(Comm comm, int* rank) { return answer(rank, comm->rank); }
WEFT_API Result ncclCommCuDevice(Comm comm, int* device) { return answer(device, comm->rank); }

Result ncclAllReduce(const void*, void*, size_t, Type, Op op, Comm comm, Stream stream) {
  return enqueue("all_reduce", comm, stream, 0, op);
}

Result ncclAllReduceConfig(const void*, void*, size_t, Type, Op op, Comm comm, Stream stream,
                           const CollConfig* config) {
  if (config->magic != kConfigMagic) return Result::invalid_argument;
  std::string name = std::string("all_reduce by ") + config->algorithms;
  for (const ConfigExtension* extension = config->extensions; extension; extension = extension->next)
    name += " " + std::to_string(extension->value);
  return enqueue(name, comm, stream, 0, op);
}

Result ncclReduceScatter(const void*, void*, size_t, Type, Op op, Comm comm, Stream stream) {
  return enqueue("reduce_scatter", comm, stream, 0, op);
}

Result ncclAllGather(const void* in, void* out, size_t count, Type, Comm comm, Stream stream) {
  if (stream == nullptr && !gather(in, out, count, *comm)) return Result::internal_error;
  return enqueue("all_gather", comm, stream);
}

Result ncclBroadcast(const void*, void*, size_t, Type, int root, Comm comm, Stream stream) {
  return enqueue("broadcast", comm, stream, root);
}

Result ncclSend(const void*, size_t, Type, int peer, Comm comm, Stream stream) {
  return enqueue("send", comm, stream, peer);
}

Result ncclRecv(void*, size_t, Type, int peer, Comm comm, Stream stream) {
  return enqueue("recv", comm, stream, peer);
}

Result ncclGroupStart() { return answer(&depth, depth + 1); }
Result ncclGroupEnd() { return end_group(false); }
Result ncclGroupSimulateEnd(void*) { return end_group(true); }

Result ncclRedOpCreatePreMulSum(Op* op, void*, Type, int, Comm comm) {
  return answer(op, kFirstUserOp + comm->live_ops++);
}

Result ncclRedOpDestroy(Op, Comm comm) {
  return comm->live_ops-- > 0 ? Result::success : Result::invalid_argument;
}

Result ncclMemAlloc(void** buffer, size_t bytes) {
  *buffer = std::calloc(bytes, 1);
  return Result::success;
}

Result ncclMemFree(void* buffer) {
  std::free(buffer);
  return Result::success;
}

Result ncclCommWindowRegister(Comm comm, void* buffer, size_t, WindowHandle* window, int) {
  *window = nullptr;
  if (buffer == nullptr) return Result::invalid_argument;
  if (!comm->has_windows) return Result::success;
  ++comm->live_windows;
  windows.emplace_back(window, buffer);
  return enqueue("window", comm, nullptr);
}

Result ncclCommWindowDeregister(Comm comm, WindowHandle window) {
  if (window != nullptr) --comm->live_windows;
  return Result::success;
}

Result ncclCommDestroy(Comm comm) {
  const Result state = readiness(comm);
  return is_error(state) ? state : free_comm(comm);
}

Result ncclCommAbort(Comm comm) { return free_comm(comm); }

Result ncclCommRevoke(Comm comm, int) {
  comm->revoked = true;
  return Result::success;
}

Result ncclCommGetAsyncError(Comm comm, Result* error) {
  *error = comm->busy_polls > 0 ? Result::in_progress : Result::success;
  if (*error == Result::in_progress) --comm->busy_polls;
  return Result::success;
}

const char* ncclGetLastError(Comm) { return "NCCL's own"; }
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace weft::nccl_front
