/* Weft: collective communication for distributed training. See docs/api.md. */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <stddef.h>
#include <stdint.h>

#define WEFT_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define WEFT_ENUM(name) enum name : int
extern "C" {
#else
#define WEFT_ENUM(name) enum name
#endif

typedef struct weft_comm weft_comm;
typedef struct weft_request weft_request;

typedef WEFT_ENUM(weft_status){
    WEFT_OK = 0,
    WEFT_ERROR_INVALID_ARGUMENT = 1, /* nothing was sent, and the communicator is still usable */
    WEFT_ERROR_UNSUPPORTED = 2,      /* this build or this machine cannot do it */
    WEFT_ERROR_SYSTEM = 3,
    WEFT_ERROR_CUDA = 4,
    WEFT_ERROR_MISMATCH = 5, /* the ranks made different calls */
    WEFT_ERROR_TIMEOUT = 6,
    WEFT_ERROR_PEER_LOST = 7, /* a peer has died, aborted or left */
    WEFT_ERROR_ABORTED = 8,   /* by this rank */
    WEFT_ERROR_OUT_OF_MEMORY = 9,
    WEFT_ERROR_INTERNAL = 10,
    WEFT_ERROR_ROUTING = 11, /* an expert's id is out of range, or its rows do not fit */
    WEFT_ERROR_NOT_FINITE = 12 /* with WEFT_CHECK_NAN, an input held a NaN or an infinity */} weft_status;

typedef WEFT_ENUM(weft_dtype){WEFT_INT8 = 0,     WEFT_UINT8 = 1,        WEFT_INT32 = 2,
                              WEFT_UINT32 = 3,   WEFT_INT64 = 4,        WEFT_UINT64 = 5,
                              WEFT_FLOAT16 = 6,  WEFT_FLOAT32 = 7,      WEFT_FLOAT64 = 8,
                              WEFT_BFLOAT16 = 9, WEFT_FLOAT8_E4M3 = 10, WEFT_FLOAT8_E5M2 = 11} weft_dtype;

/* One of the constants below, or a handle from weft_op_create_scaled_sum. */
typedef uint32_t weft_op;
#define WEFT_SUM ((weft_op)0)
#define WEFT_PROD ((weft_op)1)
#define WEFT_MAX ((weft_op)2)
#define WEFT_MIN ((weft_op)3)
#define WEFT_AVG ((weft_op)4)
#define WEFT_BAND ((weft_op)5) /* the bitwise operators are for integers */
#define WEFT_BOR ((weft_op)6)
#define WEFT_BXOR ((weft_op)7)

typedef WEFT_ENUM(weft_memory){WEFT_MEMORY_HOST = 0, WEFT_MEMORY_CUDA = 1} weft_memory;

typedef WEFT_ENUM(weft_collective){
    WEFT_ALL_REDUCE = 0, WEFT_ALL_GATHER = 1, WEFT_REDUCE_SCATTER = 2, WEFT_BROADCAST = 3, WEFT_BARRIER = 4,
    WEFT_REDUCE = 5,     WEFT_GATHER = 6,     WEFT_SCATTER = 7,        WEFT_ALL_TO_ALL = 8} weft_collective;

typedef WEFT_ENUM(weft_direction){WEFT_SEND = 1, WEFT_RECV = 2} weft_direction;

/* An element of arrays, so it will not grow. */
typedef struct weft_transfer {
  weft_direction direction;
  int peer;
  void* buffer; /* a send only reads it */
  size_t count;
  weft_dtype dtype;
} weft_transfer;

#define WEFT_NO_COLOR (-1)

/* As `stream`: the buffers are host memory, and the call blocks; see also weft_async. Any other value, null
 * included, is a CUDA stream; WEFT_OK then means enqueued, and weft_comm_error confirms the result after you
 * synchronise. */
#define WEFT_HOST ((void*)-1)

/* Zero it and set struct_size. A field left at zero leaves the choice to the launcher and the environment. */
typedef struct weft_options {
  size_t struct_size;

  const char* name;       /* shown in messages; also the prefix of this communicator's keys in a store */
  double timeout_seconds; /* as WEFT_TIMEOUT */
  int reproducible;       /* 1: on; -1: off, whatever WEFT_REPRODUCIBLE says */
  int max_blocks;         /* as WEFT_MAX_BLOCKS */
  const char* algorithm;  /* as WEFT_ALGORITHM */

  /* To start without a launcher: rank and size and, if size is above 1, all_gather or both store functions.
   * They are called only inside weft_init, on its thread, and return a negative number on failure. */
  int rank;
  int size;
  void* context;
  /* Blocks until `all` holds every rank's `bytes` bytes, in rank order. */
  int (*all_gather)(void* context, const void* mine, void* all, size_t bytes);
  int (*store_set)(void* context, const char* key, const void* value, size_t bytes);
  /* Does not block: returns 1 after copying the value, or 0 if nobody has set the key yet. */
  int (*store_get)(void* context, const char* key, void* value, size_t bytes);

  /* Called again and again while a blocking call waits for a peer, for as long as the communicator lives. */
  void (*progress)(void* progress_context);
  void* progress_context;

  /* For code whose callers never ask for a status. With a handler, nothing behind a failed CUDA call runs on
   * its stream until this rank calls weft_abort. The handler is called once, on a thread of Weft's. It may
   * end the process, but must not block or call Weft. */
  void (*failure_handler)(void* failure_context, const char* verdict);
  void* failure_context;
  int hold_streams; /* 0: the handler counts unless WEFT_ON_FAILURE is raise; 1: always; -1: never */

  /* For a framework, so that messages use its users' terms. Both are copied. */
  const int* global_ranks;  /* its own number for each rank; it needs `size` */
  const char* timeout_name; /* what sets timeout_seconds and weft_set_timeout, as in "raise ..." */

  int check_nan; /* 1: on; -1: off, whatever WEFT_CHECK_NAN says */
} weft_options;

/* Set struct_size before weft_plan fills in the rest. Fields that the library does not know become zero. */
typedef struct weft_plan_info {
  size_t struct_size;
  char algorithm[128];
  double predicted_us;
} weft_plan_info;

/* The same, for weft_get_shrink_info. */
typedef struct weft_shrink_info {
  size_t struct_size;
  const int* old_ranks;      /* of each rank, or -1 for a replacement; valid as long as the communicator */
  uint64_t host_calls;       /* collectives on host memory that every survivor had completed */
  uint64_t host_calls_ahead; /* those that this rank had completed beyond them */
  uint64_t cuda_calls; /* CUDA collectives, outside graphs, that every survivor is known to have completed */
} weft_shrink_info;

/* Life cycle */

/* Collective and blocking: makes a communicator. With null options, the launcher gives the rank and the size.
 */
WEFT_API weft_status weft_init(const weft_options* options, weft_comm** comm);
/* Collective and blocking. The ranks of each color form a communicator, in the order of their keys and then
 * of their ranks; WEFT_NO_COLOR gives null. Options left at zero are as in `comm`. */
WEFT_API weft_status weft_split(weft_comm* comm, int color, int key, const weft_options* options,
                                weft_comm** part);
/* Collective and blocking: maps the peers' GPU memory, loads the kernels, and starts NCCL where it is needed.
 */
WEFT_API weft_status weft_prepare(weft_comm* comm, int cuda_device);
/* Local, and allowed from any thread. Sets the timeout of this rank's later calls, splits and shrinks; a call
 * keeps the one that it was made with. INFINITY: no limit. 0: the one that the communicator was made with. */
WEFT_API weft_status weft_set_timeout(weft_comm* comm, double seconds);
/* Local. Waits for this rank's CUDA and asynchronous calls, but cancels host receives whose message has not
 * come and that no thread is in weft_wait for. Null is allowed. */
WEFT_API weft_status weft_destroy(weft_comm* comm);

/* This rank's number, or -1 for a null communicator. */
WEFT_API int weft_rank(const weft_comm* comm);
/* The number of ranks, or -1 for a null communicator. */
WEFT_API int weft_size(const weft_comm* comm);
/* This rank's number among those on its host, or -1 for a null communicator. */
WEFT_API int weft_local_rank(const weft_comm* comm);

/* Collectives. In place means: in == out, or the shorter buffer is this rank's part of the longer one. */

/* Every rank's `out` gets the reduction of all ranks' `in`. */
WEFT_API weft_status weft_all_reduce(weft_comm* comm, const void* in, void* out, size_t count,
                                     weft_dtype dtype, weft_op op, void* stream);
/* Every rank's `out` gets all ranks' `in`, in the order of the ranks. */
WEFT_API weft_status weft_all_gather(weft_comm* comm, const void* in, void* out, size_t count_per_rank,
                                     weft_dtype dtype, void* stream);
/* `in` has a part for each rank. Rank r's `out` gets the reduction of all ranks' part r. */
WEFT_API weft_status weft_reduce_scatter(weft_comm* comm, const void* in, void* out, size_t count_per_rank,
                                         weft_dtype dtype, weft_op op, void* stream);
/* Every rank's buffer gets the root's. */
WEFT_API weft_status weft_broadcast(weft_comm* comm, void* buffer, size_t count, weft_dtype dtype, int root,
                                    void* stream);
/* Completes on no rank before all have entered it. */
WEFT_API weft_status weft_barrier(weft_comm* comm, void* stream);

/* The root's `out` gets the reduction of all ranks' `in`. The others' `out` is not used. */
WEFT_API weft_status weft_reduce(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype dtype,
                                 weft_op op, int root, void* stream);
/* The root's `out` gets all ranks' `in`, in the order of the ranks. The others' `out` is not used. */
WEFT_API weft_status weft_gather(weft_comm* comm, const void* in, void* out, size_t count_per_rank,
                                 weft_dtype dtype, int root, void* stream);
/* Rank r's `out` gets part r of the root's `in`. The others' `in` is not used. */
WEFT_API weft_status weft_scatter(weft_comm* comm, const void* in, void* out, size_t count_per_rank,
                                  weft_dtype dtype, int root, void* stream);
/* Part p of rank r's `in` becomes part r of rank p's `out`. It cannot run in place. */
WEFT_API weft_status weft_all_to_all(weft_comm* comm, const void* in, void* out, size_t count_per_rank,
                                     weft_dtype dtype, void* stream);

/* An all-to-all with parts of any length. Counts and offsets are in elements, one for each rank, and are read
 * before the call returns. With null offsets, the parts follow each other. */
WEFT_API weft_status weft_all_to_all_v(weft_comm* comm, const void* in, const size_t* in_counts,
                                       const size_t* in_offsets, void* out, const size_t* out_counts,
                                       const size_t* out_offsets, weft_dtype dtype, void* stream);
/* An all-gather in which rank r gives counts[r] elements. Counts and offsets are as in weft_all_to_all_v. */
WEFT_API weft_status weft_all_gather_v(weft_comm* comm, const void* in, void* out, const size_t* counts,
                                       const size_t* offsets, weft_dtype dtype, void* stream);

/* Between two ranks. Sends match receives in order, and counts and types must be equal. A send may wait for
 * its receive, so put those that depend on each other into one exchange. CUDA ones need weft_prepare. */

/* Sends `count` elements to `peer`. */
WEFT_API weft_status weft_send(weft_comm* comm, const void* buffer, size_t count, weft_dtype dtype, int peer,
                               void* stream);
/* Receives `peer`'s next send. */
WEFT_API weft_status weft_recv(weft_comm* comm, void* buffer, size_t count, weft_dtype dtype, int peer,
                               void* stream);
/* All of them are under way at once. */
WEFT_API weft_status weft_exchange(weft_comm* comm, const weft_transfer* transfers, size_t count,
                                   void* stream);

/* Asynchronous calls on host memory */

/* As `stream`: the call returns at once and sets *request, to null if it has failed. Collectives run in the
 * order in which they were made. */
WEFT_API void* weft_async(weft_request** request);
/* 1 if weft_wait would not block. A send or receive has a deadline only while somebody waits for it. To test
 * it again and again is to wait, unless the process makes a call in between. */
WEFT_API int weft_test(const weft_request* request);
/* The same, after waiting up to `seconds`. A send or receive does not time out in that time. With 0, it never
 * counts as waiting. */
WEFT_API int weft_test_for(const weft_request* request, double seconds);
/* Returns the call's outcome, and frees the request. Null is allowed. */
WEFT_API weft_status weft_wait(weft_request* request);

/* Operators and plans */

/* A sum in which this rank's values are first multiplied by `factor`. Each rank may have its own factor. The
 * handle works on any communicator, and may be destroyed as soon as the calls that use it have returned. */
WEFT_API weft_status weft_op_create_scaled_sum(double factor, weft_op* op);
/* Frees a handle from weft_op_create_scaled_sum. */
WEFT_API weft_status weft_op_destroy(weft_op op);

/* What such a call would run; `count` is as in that call. Local. WEFT_MEMORY_CUDA needs weft_prepare. */
WEFT_API weft_status weft_plan(weft_comm* comm, weft_collective collective, size_t count, weft_dtype dtype,
                               weft_op op, weft_memory memory, weft_plan_info* info);

/* Buffers that peers map, which make large calls zero-copy */

/* Collective and blocking. The buffer stays valid until weft_free, also after weft_destroy. With a null
 * communicator it is local, and gives memory of the current CUDA device that weft_register can share. */
WEFT_API weft_status weft_alloc(weft_comm* comm, size_t bytes, weft_memory memory, void** buffer);
/* Local. It also ends this process's registrations of that memory. Null is allowed. */
WEFT_API weft_status weft_free(void* buffer);
/* Collective and blocking, for GPU memory from cudaMalloc, ncclMemAlloc or weft_alloc. Deregister the first
 * two, or destroy the communicator on all ranks, before you free them. */
WEFT_API weft_status weft_register(weft_comm* comm, void* buffer, size_t bytes);
/* Collective and blocking: undoes weft_register. */
WEFT_API weft_status weft_deregister(weft_comm* comm, void* buffer);

/* Failure */

/* The communicator's first failure, asynchronous ones included. Does not block. */
WEFT_API weft_status weft_comm_error(weft_comm* comm);
/* Fails the communicator and ends its pending calls, a shrink included. Local, bounded, and allowed from any
 * thread. */
WEFT_API weft_status weft_abort(weft_comm* comm);
/* Collective among the ranks that are left, and blocking: they get a communicator of their own, in their old
 * order. `failed` must still be destroyed. See docs/healing.md. */
WEFT_API weft_status weft_shrink(weft_comm* failed, weft_comm** survivors);
/* The same under `weft run --respawn`, for a communicator of the whole job: each lost rank is started again,
 * and gets the new communicator from its first weft_init. All ranks keep their numbers. */
WEFT_API weft_status weft_restore(weft_comm* failed, weft_comm** whole);
/* 1 if this rank has joined `comm` in the place of a lost rank, and so lacks that rank's state. With null, 1
 * in a process that was started as a replacement. */
WEFT_API int weft_is_replacement(const weft_comm* comm);
/* Local. After a shrink or a restore, tells who has survived, and how far they had all come. */
WEFT_API weft_status weft_get_shrink_info(weft_comm* survivors, weft_shrink_info* info);
/* For a wait that has run out of patience. WEFT_ERROR_TIMEOUT if a pending call lacks a rank, with the
 * message and the culprit that its own timeout would give; but the call goes on. Local, and blocks for up to
 * 3 s. */
WEFT_API weft_status weft_explain_wait(weft_comm* comm);
/* Verdicts and `weft status` put the label after the name of each later call of this thread, as in "for the
 * gradients, at train.c:12". Its first 183 bytes are copied. Null or "" ends that. */
WEFT_API void weft_set_call_label(const char* label);
/* Tells where the program is now, for a verdict that finds this process late. It does not block, and its
 * first 600 bytes are copied. */
WEFT_API void weft_set_stack(const char* stack);
/* The message of this thread's last failure. */
WEFT_API const char* weft_last_error(void);
/* The rank at fault in this thread's last failure, or -1. */
WEFT_API int weft_last_culprit(void);

/* The version of the library, such as "0.1.0". */
WEFT_API const char* weft_version(void);

#ifdef __cplusplus
}
#endif
#undef WEFT_ENUM

#endif
