/* Expert parallelism: sends tokens to their experts, and sums what those return. See docs/moe.md. */
#ifndef WEFT_MOE_H
#define WEFT_MOE_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Layouts of the rows that a rank receives. */
#define WEFT_MOE_BY_EXPERT 0 /* a row for each token and local expert: by expert, source rank and token */
#define WEFT_MOE_BY_RANK 1   /* a row for each token that has an expert here: by source rank and token */

/* Casts to WEFT_FLOAT8_E4M3 on the way, with a scale for each 128 values. */
#define WEFT_MOE_FP8 1
#define WEFT_MOE_FP8_POWER_OF_TWO 2 /* with each scale rounded up to a power of two */

#define WEFT_MOE_MAX_EXTRAS 4
#define WEFT_MOE_SIZES(ranks) (1 + 4 * (size_t)(ranks))

/* Where each token goes. It and its arrays are the caller's, and serve any number of later calls. Zero it and
 * set struct_size. Below, L is the number of a rank's experts. */
typedef struct weft_moe_routing {
  size_t struct_size;
  size_t tokens; /* of this rank */

  /* These are the same on every rank. */
  int top_k;
  int experts; /* of all ranks; expert e lives on rank e / L */
  int layout;
  int alignment;          /* each expert's rows start at a multiple of this, and the gaps are zeros */
  size_t capacity;        /* the rows that a rank has room for; 0: as many as come */
  size_t expert_capacity; /* in place of the two above: local expert e has the rows from e times this */
  size_t max_tokens;      /* of any rank; needed only with a capacity, between NVLink domains */

  /* weft_moe_route fills these. They are the same kind of memory as the tokens. */
  int64_t* places;        /* [tokens][top_k]: rank * 2^32 + row, or -1 */
  int32_t* counts;        /* [L]: the tokens of each local expert */
  int32_t* offsets;       /* [L + 1]: each expert's first row, and then the end of the rows */
  int32_t* source_counts; /* optional, [ranks][L + 1]: each source's share of `counts`, and then its tokens */

  /* Host memory for WEFT_MOE_SIZES(ranks) numbers, needed without a capacity. The first becomes the number of
   * rows. */
  int64_t* sizes;

  int max_blocks; /* a cap for this rank's kernel in weft_moe_route, below the communicator's */
} weft_moe_routing;

/* More data of each token, such as its weights. Each of its rows gets a copy. */
typedef struct weft_moe_extra {
  const void* tokens;
  void* rows;
  size_t bytes; /* of one token */
} weft_moe_extra;

typedef struct weft_moe_dispatch_args {
  size_t struct_size;
  const void* tokens; /* [tokens][hidden] */
  void* rows;         /* [rows][hidden] */
  size_t hidden;
  weft_dtype dtype; /* of the tokens */
  int cast;
  const float* token_scales; /* optional, for 8-bit tokens: one for each 128 values of a token */
  float* row_scales;         /* with those, or with a cast */
  const weft_moe_extra* extras;
  int extra_count;
  int max_blocks; /* a cap for this rank's kernel, below the communicator's */
} weft_moe_dispatch_args;

typedef struct weft_moe_combine_args {
  size_t struct_size;
  const void* rows; /* peers read them directly if they lie in memory from weft_alloc or weft_register */
  void* tokens;
  size_t hidden;
  weft_dtype dtype;     /* WEFT_BFLOAT16, WEFT_FLOAT16 or WEFT_FLOAT32 */
  const float* weights; /* optional, [tokens][top_k]; only with WEFT_MOE_BY_EXPERT */
  int max_blocks;
} weft_moe_combine_args;

/* All three are collective. */

/* Gives each token its rows. `expert_ids` is [tokens][top_k] of WEFT_INT32 or WEFT_INT64, and -1 means none.
 * Without a capacity it waits for its CUDA stream, and cannot be captured in a graph. */
WEFT_API weft_status weft_moe_route(weft_comm* comm, const weft_moe_routing* routing, const void* expert_ids,
                                    weft_dtype id_type, void* stream);
/* Copies each token to its rows. */
WEFT_API weft_status weft_moe_dispatch(weft_comm* comm, const weft_moe_routing* routing,
                                       const weft_moe_dispatch_args* args, void* stream);
/* Gives each token the sum of its rows: in float32, in the order of `places`, and rounded once. */
WEFT_API weft_status weft_moe_combine(weft_comm* comm, const weft_moe_routing* routing,
                                      const weft_moe_combine_args* args, void* stream);

#ifdef __cplusplus
}
#endif

#endif
