// Compares a call's result with that of the library's own PMPI function.
#pragma once

#include <vector>

#include "tests/bindings/mpi/program.h"

namespace weft::testing {

// `call(own, in, out)` makes one call, with the library's own function if `own`. `out` starts as a copy of
// `in`.
template <class T, class Call>
void compare(const std::string& what, size_t count, const Call& call) {
  std::vector<T> in(count);
  for (size_t index = 0; index < count; ++index)
    in[index] =
        static_cast<T>(static_cast<int>((index + 3UL * world_rank()) % 7) - (std::is_unsigned_v<T> ? 0 : 2));
  std::vector<T> expected = in;
  std::vector<T> out = in;
  call(true, in.data(), expected.data());
  call(false, in.data(), out.data());
  require(out == expected, what);
}

#define EITHER(function) (own ? PMPI_##function : MPI_##function)
#if MPI_VERSION >= 4
#define LARGE_COUNT(function) function##_c
#else
#define LARGE_COUNT(function) function
#endif

}  // namespace weft::testing
