// The simulated GPU machine. Its library takes the place of CUDA's runtime and driver in every process of a
// job.
//
// SIMULATED_GPUS describes it in words, and WEFT_HOST_ID says which of its hosts a process runs on:
//
//   gpus=8      GPUs of a host; CUDA_VISIBLE_DEVICES may list some of them
//   domain=1    hosts of an NVLink domain, inside which fabric handles are valid; with 0, none can be made
//   peers=1     whether a GPU can reach another
//   sms=8       multiprocessors of a GPU, each of which holds 1,024 threads
//   lossy=0     whether writes to a peer's memory are lost, as behind ACS
//   stall=0     seconds for which a process's first kernel waits
//   clock=1000  how many times slower than real time a GPU's events count, so that its copies seem fast
//   seed=1      of the order in which a process's blocks and threads run
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <vector>

namespace weft::simulator {

inline constexpr int kMostGpus = 1024;

// GPUs have numbers in the whole machine. A process knows those that it sees as its devices.
struct Machine {
  // It is read at a process's first CUDA call, so that forked ranks can differ.
  static const Machine& get();

  int host_of(int gpu) const { return gpu / gpus_per_host; }
  bool is_in_my_domain(int gpu) const;
  // -1 if this process cannot see it.
  int device_of(int gpu) const;
  bool can_reach(int gpu, int owner) const;

  int gpus_per_host;
  int hosts_per_domain;
  bool has_peer_access;
  int multiprocessors;
  bool loses_writes;
  int stall_seconds;
  int clock_divisor;
  unsigned seed;
  int host;
  std::vector<int> devices;
};

// Of this thread.
int current_gpu();

// What the kernels of one GPU have read from, and written to, the memory of another. The process that loads
// the library first and all its descendants share the counts.
struct LinkBytes {
  std::atomic<uint64_t> read;
  std::atomic<uint64_t> written;
};
LinkBytes* links_of(int gpu);

// Notes an error for cudaGetLastError, and returns it.
cudaError_t refuse(cudaError_t error);
// cudaSuccess until a kernel has faulted. As in CUDA, the process cannot use its GPUs after that.
inline std::atomic<cudaError_t> fatal_error = cudaSuccess;

}  // namespace weft::simulator
