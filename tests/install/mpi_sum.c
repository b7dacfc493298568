// An MPI program that knows nothing of Weft. It makes enough calls for the front end to take some.
#include <mpi.h>
#include <stddef.h>

int main(void) {
  MPI_Init(NULL, NULL);
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int call = 0; call < 100000; ++call) {
    int sum = 0;
    MPI_Allreduce(&call, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (sum != call * size) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
