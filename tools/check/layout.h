// What there is to check. Hosts are numbered in the order of their lowest ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace weft::checking {

inline constexpr int kUnknownLeaf = -1;

struct GpuSlot {
  std::string name;  // "GPU3", as nvidia-smi numbers it
  std::string model;
  int rank = 0;  // which drives it
  // For each of the host's GPUs, that rank's CUDA device number; -1 where it is hidden from the rank.
  std::vector<int> ordinals;
  // What the topology promises, in GB/s and one direction.
  std::optional<double> memory_rate;
  std::optional<double> host_link_rate;
  std::vector<double> nvlink_rates;  // to each of the host's GPUs; 0 without NVLink
  std::string bus_id;
};

struct NicSlot {
  std::string name;  // as a rail's end has it
  bool is_up = true;
  bool is_rail = true;  // one that collectives would use
  std::optional<double> port_gbit_per_s;
};

// Why a host may have fewer GPUs in the check than it should.
struct GpuAccess {
  bool is_limited = false;      // the job was given only some, or none, and has all of those
  bool is_unsupported = false;  // this build of Weft cannot use them
  std::string fault;            // CUDA's account
};

struct HostSlot {
  std::string name;
  std::vector<int> ranks;
  std::string processor;
  std::string nvlink_fabric;
  std::vector<GpuSlot> gpus;
  std::vector<NicSlot> nics;
  GpuAccess gpu_access;
  std::string nccl_version;
};

// One NIC on every host or, for traffic from GPU memory, one GPU.
struct Rail {
  struct End {
    int rank = -1;       // which drives it; -1 if the host has no part in this rail
    std::string device;  // empty: whichever reaches the peer
    int leaf = kUnknownLeaf;
    std::string fault;  // why it could not be opened
    int gpu = 0;        // on a GPU rail, its rank's CUDA device number
    std::optional<int> mtu;
  };

  std::string name;
  bool from_gpu = false;
  bool rdma = false;
  std::optional<double> port_gbit_per_s;  // on most hosts; unknown for virtual interfaces
  std::optional<int> carrier;             // of a GPU rail: the rail of its GPUs' NICs
  int streams = 1;                        // threads that it takes to fill it
  std::vector<End> ends;                  // by host
};

struct Layout {
  std::vector<HostSlot> hosts;
  std::vector<Rail> rails;  // the NICs' first
  std::vector<std::string> leaves;
  bool has_nccl = false;  // on every rank that drives a GPU
  bool with_gpus = true;  // false with --no-gpus

  int host_count() const { return static_cast<int>(hosts.size()); }
  int rail_count() const { return static_cast<int>(rails.size()); }
};

// One direction between two hosts, or between two GPUs of a host.
struct Path {
  int from = 0;
  int to = 0;

  Path reversed() const { return {to, from}; }
  auto operator<=>(const Path&) const = default;
};

}  // namespace weft::checking
