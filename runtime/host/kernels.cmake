# The host kernels need nothing but Highway, so the Arm tests build them alone.
set(weft_host_kernel_sources broadcast.cc mailboxes.cc one_shot.cc pairwise.cc shared_team.cc simd/copy.cc
    simd/fold.cc sliced_call.cc two_shot.cc uneven_pairwise.cc)
list(TRANSFORM weft_host_kernel_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)

# AVX-512, AVX2 and a portable target on x86; NEON on Arm. SVE's vectors cannot be put in arrays, and Grace's
# are no wider than NEON's.
set(weft_highway_targets
    "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR|HWY_BASELINE_TARGETS))")
