// An ordinary NCCL program of three ranks, which knows nothing of Weft. Its argument names a scenario.
#include <nccl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <source_location>
#include <string>
#include <thread>
#include <vector>

#include "bindings/nccl/library.h"

namespace {

static_assert(static_cast<int>(weft::nccl_front::Result::in_progress) == ncclInProgress);
static_assert(static_cast<int>(weft::nccl_front::Result::invalid_usage) == ncclInvalidUsage);
static_assert(weft::nccl_front::kScalarOnHost == ncclScalarHostImmediate);
#ifdef NCCL_WIN_COLL_SYMMETRIC
static_assert(weft::nccl_front::kSymmetricWindow == NCCL_WIN_COLL_SYMMETRIC);
#endif
#if NCCL_VERSION_CODE >= 23200
static_assert(weft::nccl_front::kConfigMagic == NCCL_API_MAGIC);
static_assert(sizeof(weft::nccl_front::ConfigExtension) == sizeof(ncclConfigExt_t));
static_assert(offsetof(weft::nccl_front::CollConfig, algorithms) == offsetof(ncclCollConfig_t, algSelection));
static_assert(offsetof(weft::nccl_front::CollConfig, launched) ==
              offsetof(ncclCollConfig_t, launchCompletionEvent));
#endif

constexpr int kRanks = 3;
constexpr int kSkipped = 77;

struct Board {
  std::atomic<int> arrivals;
  ncclUniqueId id;
};
Board* board = nullptr;
int rank = 0;
cudaStream_t stream = nullptr;

void require(bool holds, std::source_location place = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "wrong on rank %d at line %u: %s\n", rank, place.line(), ncclGetLastError(nullptr));
  std::_Exit(1);
}

void meet() {
  const int all = (board->arrivals++ / kRanks + 1) * kRanks;
  while (board->arrivals < all) std::this_thread::yield();
}

ncclResult_t settled(ncclComm_t comm, ncclResult_t result) {
  while (result == ncclInProgress) ncclCommGetAsyncError(comm, &result);
  return result;
}

ncclComm_t connect(bool blocking = true) {
  if (rank == 0) require(ncclGetUniqueId(&board->id) == ncclSuccess);
  meet();
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking;
  ncclComm_t comm = nullptr;
  const ncclResult_t result = ncclCommInitRankConfig(&comm, kRanks, board->id, rank, &config);
  require(settled(comm, result) == ncclSuccess);
  meet();
  return comm;
}

struct Value {
  explicit Value(float initial) {
    require(cudaMalloc(&address, sizeof initial) == cudaSuccess);
    cudaMemcpyAsync(address, &initial, sizeof initial, cudaMemcpyDefault, stream);
    cudaStreamSynchronize(stream);
  }
  float read() const {
    float value = 0;
    cudaMemcpyAsync(&value, address, sizeof value, cudaMemcpyDefault, stream);
    require(cudaStreamSynchronize(stream) == cudaSuccess);
    return value;
  }
  ncclResult_t sum(ncclComm_t comm, ncclRedOp_t op = ncclSum) const {
    return ncclAllReduce(address, address, 1, ncclFloat, op, comm, stream);
  }
  float* address = nullptr;
};

// The communicator's very first call is captured.
void graph() {
  ncclComm_t comm = connect();
  const Value value(1);
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t runnable = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  require(value.sum(comm) == ncclSuccess);
  require(cudaStreamEndCapture(stream, &captured) == cudaSuccess);
  require(cudaGraphInstantiate(&runnable, captured, 0) == cudaSuccess);
  for (int replay = 0; replay < 3; ++replay) cudaGraphLaunch(runnable, stream);
  require(value.read() == 27);
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(captured);
  require(ncclCommDestroy(comm) == ncclSuccess);
}

void group(bool blocking) {
  ncclComm_t comm = connect(blocking);
  const Value total(1), sent(static_cast<float>(rank)), received(-1), copy(-1);
  cudaStream_t side = nullptr;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  float factor = 2;
  ncclRedOp_t scaled = ncclSum;
  ncclGroupStart();
  ncclRedOpCreatePreMulSum(&scaled, &factor, ncclFloat, ncclScalarHostImmediate, comm);
  ncclSend(sent.address, 1, ncclFloat, (rank + 1) % kRanks, comm, stream);
  total.sum(comm, scaled);
  ncclBroadcast(sent.address, copy.address, 1, ncclFloat, 2, comm, side);
  ncclRecv(received.address, 1, ncclFloat, (rank + kRanks - 1) % kRanks, comm, stream);
  ncclRedOpDestroy(scaled, comm);
  require(settled(comm, ncclGroupEnd()) == ncclSuccess);
  require(total.read() == 6 && copy.read() == 2 &&
          received.read() == static_cast<float>((rank + kRanks - 1) % kRanks));
  require(ncclCommDestroy(comm) == ncclSuccess);
}

void split() {
  ncclComm_t comm = connect();
  ncclComm_t part = nullptr;
  const Value value(1);
  require(ncclCommSplit(comm, rank == 0, rank, &part, nullptr) == ncclSuccess);
  require(value.sum(comm) == ncclSuccess && value.read() == 3);
  require(value.sum(part) == ncclSuccess && value.sum(comm) == ncclSuccess && value.read() == 15);
  require(ncclCommDestroy(part) == ncclSuccess && ncclCommDestroy(comm) == ncclSuccess);
}

// NCCL takes a call with a configuration, unless it is a reduction in reproducible mode.
void configured() {
#if NCCL_VERSION_CODE >= 23200
  ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  config.maxCTAs = 2;
  cudaEventCreateWithFlags(&config.launchCompletionEvent, cudaEventDisableTiming);
  ::setenv("WEFT_REPRODUCIBLE", "1", 1);
  ncclComm_t comm = connect();
  const Value value(static_cast<float>(rank + 1));
  require(ncclBroadcastConfig(value.address, value.address, 1, ncclFloat, 1, comm, stream, &config) ==
          ncclSuccess);
  require(ncclAllReduceConfig(value.address, value.address, 1, ncclFloat, ncclSum, comm, stream, &config) ==
          ncclSuccess);
  require(value.read() == 6 && ncclCommDestroy(comm) == ncclSuccess);
#else
  std::puts("skipped: this was built with an NCCL older than 2.32");
  std::exit(kSkipped);
#endif
}

// The ranks leave each window one after the other, and the next memory is likely to have the same address.
// The maximum is for Weft on any machine, as NCCL has no symmetric kernel for it.
void window() {
#ifdef NCCL_WIN_COLL_SYMMETRIC
  constexpr size_t kCount = size_t{1} << 20;
  ::setenv("WEFT_NCCL", "0", 1);
  ncclComm_t comm = connect();
  for (int round = 0; round < 5; ++round) {
    std::vector<float> values(kCount, static_cast<float>(round + rank));
    const size_t bytes = kCount * sizeof(float);
    void* buffer = nullptr;
    ncclWindow_t window = nullptr;
    require(ncclMemAlloc(&buffer, bytes) == ncclSuccess);
    if (round % 2 == 0) {
      require(ncclCommWindowRegister(comm, buffer, bytes, &window, NCCL_WIN_COLL_SYMMETRIC) == ncclSuccess);
      if (window == nullptr) {
        std::puts("skipped: NCCL has no windows here");
        std::exit(kSkipped);
      }
    }
    cudaMemcpyAsync(buffer, values.data(), bytes, cudaMemcpyDefault, stream);
    require(ncclAllReduce(buffer, buffer, kCount, ncclFloat, ncclMax, comm, stream) == ncclSuccess);
    cudaMemcpyAsync(values.data(), buffer, bytes, cudaMemcpyDefault, stream);
    require(cudaStreamSynchronize(stream) == cudaSuccess);
    require(std::ranges::count(values, static_cast<float>(round + kRanks - 1)) == kCount);
    for (int turn = 0; turn < kRanks; ++turn, meet()) {
      if (turn == rank)
        require(ncclCommWindowDeregister(comm, window) == ncclSuccess && ncclMemFree(buffer) == ncclSuccess);
    }
  }
  require(ncclCommDestroy(comm) == ncclSuccess);
#else
  std::puts("skipped: this was built with an NCCL older than 2.27");
  std::exit(kSkipped);
#endif
}

// Rank 2 aborts instead of calling. The others hear of it while their streams stand still, and all three
// start again.
void abort_and_restart() {
  ncclComm_t comm = connect();
  const Value value(1);
  require(value.sum(comm) == ncclSuccess && value.read() == 3);
  if (rank != 2) require(value.sum(comm) == ncclSuccess);
  meet();
  if (rank != 2) {
    ncclResult_t error = ncclSuccess;
    while (error == ncclSuccess) ncclCommGetAsyncError(comm, &error);
    require(error == ncclRemoteError &&
            std::string(ncclGetLastError(comm)).find("rank 2") != std::string::npos);
    std::this_thread::sleep_for(std::chrono::seconds(2));
    require(cudaStreamQuery(stream) == cudaErrorNotReady);
  }
  require(ncclCommAbort(comm) == ncclSuccess);
  comm = connect();
  const Value again(2);
  require(again.sum(comm) == ncclSuccess && again.read() == 6 && ncclCommDestroy(comm) == ncclSuccess);
}

// NCCL before 2.30 lets ranks share a GPU only if it takes them for different hosts.
int run_rank(void (*scenario)()) {
  ::alarm(120);
  int devices = 0;
  int version = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    std::puts("skipped: there is no GPU");
    return kSkipped;
  }
  ncclGetVersion(&version);
  if (devices < kRanks && version < 23000) ::setenv("NCCL_HOSTID", std::to_string(rank).c_str(), 1);
  for (const auto& [name, value] : std::map<std::string, const char*>{{"NCCL_MULTI_RANK_GPU_ENABLE", "1"},
                                                                      {"NCCL_NVLS_ENABLE", "0"},
                                                                      {"NCCL_MAX_CTAS", "8"},
                                                                      {"NCCL_GRAPH_REGISTER", "0"},
                                                                      {"NCCL_SOCKET_IFNAME", "lo"}})
    ::setenv(name.c_str(), value, 1);
  cudaSetDevice(rank % devices);
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  scenario();
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{
      {"graph", graph},  {"group", [] { group(true); }}, {"non-blocking", [] { group(false); }},
      {"split", split},  {"configured", configured},     {"abort", abort_and_restart},
      {"window", window}};
  const auto scenario = scenarios.find(argc == 2 ? argv[1] : "");
  if (scenario == scenarios.end()) return 2;
  board = static_cast<Board*>(
      ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (rank = 0; rank < kRanks; ++rank) {
    if (::fork() == 0) return run_rank(scenario->second);
  }
  int worst = 0;
  for (int status = 0; ::wait(&status) > 0;)
    worst = std::max(worst, WIFEXITED(status) ? WEXITSTATUS(status) : 128);
  return worst;
}
