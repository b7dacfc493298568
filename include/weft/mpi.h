/* Starts a communicator from an MPI one. Header-only, so that libweft depends on no MPI library. */
#ifndef WEFT_MPI_H
#define WEFT_MPI_H

#include <mpi.h>
#include <string.h>
#include <weft/weft.h>

/* Only weft_init_mpi is public. The weft_mpi_* functions serve it, and may change. */

static inline int weft_mpi_all_gather(void* context, const void* mine, void* all, size_t bytes) {
  const int result =
      MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *(MPI_Comm*)context);
  return result == MPI_SUCCESS ? 0 : -1;
}

static inline int weft_mpi_query_nothing(void* state, MPI_Status* status) {
  (void)state, (void)status;
  return MPI_SUCCESS;
}
static inline int weft_mpi_free_nothing(void* state) {
  (void)state;
  return MPI_SUCCESS;
}
static inline int weft_mpi_cancel_nothing(void* state, int complete) {
  (void)complete;
  return weft_mpi_free_nothing(state);
}

/* Turns MPI's progress engine once, by testing a request that cannot be complete. A probe would not do: if it
 * finds a message, it returns without making progress. */
static inline void weft_mpi_poll(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  int done = 0;
  PMPI_Grequest_start(weft_mpi_query_nothing, weft_mpi_free_nothing, weft_mpi_cancel_nothing, &done,
                      &request);
  PMPI_Test(&request, &done, MPI_STATUS_IGNORE);
  PMPI_Grequest_complete(request);
  PMPI_Request_free(&request);
}

/* A peer may be inside MPI_Send, waiting for a receive of ours that only moves while we call MPI. */
static inline void weft_mpi_progress(void* context) {
  int level = MPI_THREAD_SINGLE;
  int is_main = 0;
  int flag = 0;
  (void)context;
  MPI_Finalized(&flag);
  if (flag) return;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  if (is_main || level == MPI_THREAD_MULTIPLE) weft_mpi_poll();
}

/* Collective over `mpi`, whose ranks the new communicator keeps. `options` may be null. */
static inline weft_status weft_init_mpi(MPI_Comm mpi, const weft_options* options, weft_comm** comm) {
  weft_options own;
  memset(&own, 0, sizeof own);
  if (options) memcpy(&own, options, options->struct_size < sizeof own ? options->struct_size : sizeof own);
  own.struct_size = sizeof own;
  MPI_Comm_rank(mpi, &own.rank);
  MPI_Comm_size(mpi, &own.size);
  own.context = &mpi;
  own.all_gather = weft_mpi_all_gather;
  if (!own.progress) own.progress = weft_mpi_progress;
  return weft_init(&own, comm);
}

#endif
