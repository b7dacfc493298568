/* Reductions that do more, or send less. See docs/fused.md. */
#ifndef WEFT_FUSED_H
#define WEFT_FUSED_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Formats in which values cross the network. */
#define WEFT_WIRE_PLAIN 0
#define WEFT_WIRE_BFLOAT16 1
#define WEFT_WIRE_INT8 2 /* with a scale for each 32 values */

/* For sums, averages and scaled sums of float32 and the narrower floats. Zero it and set struct_size. */
typedef struct weft_reduce_args {
  size_t struct_size;
  const void* in;
  void* out;
  size_t count; /* as in weft_all_reduce and weft_reduce_scatter */
  weft_dtype dtype;
  weft_op op;
  int wide_output; /* 1: `out` is float32, and the sum is never rounded to `dtype` */
  int wire;
  /* Optional, with a wire format: a number for each element of `in`, all zero before the first call. What
   * this rank rounds away is kept there, and added in the next call. */
  float* feedback;
} weft_reduce_args;

/* weft_all_reduce, with a wider output or a wire format. */
WEFT_API weft_status weft_all_reduce_ex(weft_comm* comm, const weft_reduce_args* args, void* stream);
/* weft_reduce_scatter, with a wider output or a wire format. */
WEFT_API weft_status weft_reduce_scatter_ex(weft_comm* comm, const weft_reduce_args* args, void* stream);

/* The arrays are [tokens][hidden] of `dtype`, unless they say otherwise. Zero it and set struct_size. */
typedef struct weft_rms_norm_args {
  size_t struct_size;
  const void* in;
  const void* residual; /* optional */
  const void* weight;   /* [hidden] */
  void* normed;         /* may be `in` */
  void* new_residual;   /* may be `residual` */
  size_t tokens;
  size_t hidden;
  weft_dtype dtype; /* WEFT_BFLOAT16, WEFT_FLOAT16 or WEFT_FLOAT32 */
  float epsilon;
  int adds_one; /* 1: multiply by 1 + weight, as Gemma does */
  /* Optional, [tokens][hidden / 128, rounded up]. With it, `normed` is WEFT_FLOAT8_E4M3, and each 128 of a
   * token's values have one of these scales. */
  float* scales;
} weft_rms_norm_args;

/* new_residual = the sum of all ranks' `in`, plus `residual`; normed = its RMSNorm, times `weight`. */
WEFT_API weft_status weft_all_reduce_rms_norm(weft_comm* comm, const weft_rms_norm_args* args, void* stream);

#ifdef __cplusplus
}
#endif

#endif
