/* What the host gives to a kernel of your own. The kernel's side is <weft/device.cuh>; see docs/device.md. */
#ifndef WEFT_DEVICE_H
#define WEFT_DEVICE_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_DEVICE_SLOTS 1024

/* The ranks whose GPUs this one can reach: its NVLink domain. Set struct_size before weft_get_device_team
 * fills in the rest. It is valid for as long as the communicator. */
typedef struct weft_device_team {
  size_t struct_size;
  int rank; /* among those */
  int size;
  const int* ranks; /* their numbers in the communicator, in host memory */

  /* For <weft/device.cuh>. */
  void* first_signals;
  size_t stride;
  void* watch;
} weft_device_team;

/* Each rank's part of a buffer from weft_alloc or weft_register. Set struct_size before weft_get_peer_buffer
 * fills in the rest. It is valid for as long as that buffer is shared. */
typedef struct weft_peer_buffer {
  size_t struct_size;
  int rank; /* among the ranks of the team or, for host memory, of this host */
  int size;
  void* const* parts;        /* where each one's part begins, as a list in host memory */
  void* const* device_parts; /* the same list, where the buffer's own kind of processor can read it */
  size_t offset;             /* of the given address in this rank's part */
  size_t bytes;              /* that every part has from that offset on */
} weft_peer_buffer;

/* Collective and blocking the first time, when it also prepares the current device. */
WEFT_API weft_status weft_get_device_team(weft_comm* comm, weft_device_team* team);
/* Local. `address` may lie anywhere in the buffer. */
WEFT_API weft_status weft_get_peer_buffer(weft_comm* comm, const void* address, weft_peer_buffer* buffer);

#ifdef __cplusplus
}
#endif

#endif
