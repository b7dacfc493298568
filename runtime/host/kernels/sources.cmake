# The host kernels need nothing but Highway, so the Arm tests build them alone.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH weft_host)
file(GLOB weft_host_kernel_sources CONFIGURE_DEPENDS ${weft_host}/kernels/*.cc)
list(APPEND weft_host_kernel_sources ${weft_host}/simd/copy.cc ${weft_host}/simd/fold.cc)

# AVX-512, AVX2 and a portable target on x86; NEON on Arm. SVE's vectors cannot be put in arrays, and Grace's
# are no wider than NEON's.
set(weft_highway_targets
    "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR|HWY_BASELINE_TARGETS))")
