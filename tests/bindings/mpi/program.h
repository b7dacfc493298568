// An ordinary MPI program, which knows nothing of Weft. Its argument names a scenario.
#pragma once

#include <mpi.h>

#include <string>

namespace weft::testing {

int world_rank();
int world_size();
// Ends the job unless it holds.
void require(bool holds, const std::string& what);

void check_reductions();
void check_datatypes();
void check_uneven_parts();
void check_other_operators();
void check_operators_in_order();
void check_non_blocking();
void check_device_memory();

}  // namespace weft::testing
