#pragma once

#include "bindings/nccl/call_config.h"
#include "bindings/nccl/communicator.h"

namespace weft::nccl_front {

// One of the program's calls, with NCCL's arguments.
struct Call {
  Function function;
  const void* in;
  void* out;
  size_t count;
  Type type;
  Comm handle;
  Stream stream;
  Op op = WEFT_SUM;
  int root = 0;  // or the peer
  const CollConfig* config = nullptr;

  // These are set by admit().
  std::shared_ptr<Communicator> comm;  // null only on the invalid route
  std::optional<double> factor;        // the operator's, which may be destroyed before its group ends
  std::shared_ptr<const CallConfig> kept_config;  // `config` then points into it
  Route route = Route::invalid;
};

// Chooses the route. Before the communicator has started, Weft's is only provisional. Throws if reproducible
// mode forbids the only one.
void admit(Call& call);
// Makes it final, once the communicator has started.
void confirm(Call& call);

// Outside any group of NCCL's, as Weft may use NCCL itself.
void run_on_weft(const Call& call);
Result run_on_nccl(const Call& call);

}  // namespace weft::nccl_front
