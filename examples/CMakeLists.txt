# This also builds alone, against an installed Weft: cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(weft_examples LANGUAGES C CXX)

if(NOT TARGET weft::weft)
  find_package(weft REQUIRED)
endif()

add_executable(sum_of_ranks sum_of_ranks.c)
target_link_libraries(sum_of_ranks PRIVATE weft::weft)

foreach(example deadlock fit_a_line survive_a_loss)
  add_executable(${example} ${example}.cc)
  target_compile_features(${example} PRIVATE cxx_std_20)
  target_link_libraries(${example} PRIVATE weft::weft)
endforeach()

include(CheckLanguage)
if(PROJECT_IS_TOP_LEVEL)
  check_language(CUDA)
endif()
if(WEFT_HAS_CUDA OR (PROJECT_IS_TOP_LEVEL AND CMAKE_CUDA_COMPILER))
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_executable(cuda_all_reduce cuda_all_reduce.cc)
  target_compile_features(cuda_all_reduce PRIVATE cxx_std_20)
  target_link_libraries(cuda_all_reduce PRIVATE weft::weft CUDA::cudart)

  add_executable(matmul_reduce_scatter matmul_reduce_scatter.cu)
  set_target_properties(matmul_reduce_scatter PROPERTIES CUDA_RUNTIME_LIBRARY Static)
  if(PROJECT_IS_TOP_LEVEL) # CMake before 3.25.2 does not know that nvcc has C++20
    target_compile_options(matmul_reduce_scatter PRIVATE -std=c++20)
  endif()
  target_link_libraries(matmul_reduce_scatter PRIVATE weft::weft)
endif()
