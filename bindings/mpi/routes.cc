#include "bindings/mpi/routes.h"

#include <array>

#include "bindings/mpi/datatypes.h"
#include "bindings/preload/environment.h"
#include "bindings/preload/say.h"
#include "bindings/preload/tally.h"

namespace weft::mpi {
namespace {

constexpr std::array kRouteNames{"",
                                 "a function that Weft lacks",
                                 "inter-communicator",
                                 "one rank",
                                 "too few calls on the communicator yet",
                                 "Weft has not started",
                                 "no data",
                                 "2 GiB or more a rank",
                                 "an operator that Weft lacks",
                                 "a type that Weft lacks",
                                 "device memory",
                                 "invalid arguments"};
static_assert(kRouteNames.size() == static_cast<size_t>(Route::invalid) + 1);

// Never destroyed: the application's static destructors may call MPI.
preload::Tally& tally() {
  static auto* const counts = new preload::Tally("MPI", kFunctionNames, kRouteNames);
  return *counts;
}

}  // namespace

void count(Function function, Route route) {
  static const bool is_reported = preload::is_switched_on("WEFT_PRELOAD_REPORT");
  if (is_reported) tally().count(function, route);
}

void report(int world_rank) { tally().report("rank " + std::to_string(world_rank)); }

void warn_of_lost_promise(Function function, Route route, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  static std::array<std::atomic_flag, std::size(kFunctionNames)> said;
  if (!is_reproducible() || route == Route::one_rank || route == Route::empty || route == Route::invalid)
    return;
  int rank = 0;
  if (comm == MPI_COMM_NULL || PMPI_Comm_rank(comm, &rank) != MPI_SUCCESS || rank != 0) return;
  if (!is_valid(type) || !may_depend_on_order(layout_of(type), op)) return;
  if (said.at(static_cast<size_t>(function)).test_and_set()) return;
  preload::say(std::string("warning: WEFT_REPRODUCIBLE does not hold for an ") +
               kFunctionNames[static_cast<size_t>(function)] + " that goes to MPI (" +
               kRouteNames.at(static_cast<size_t>(route)) + ")");
}

}  // namespace weft::mpi
