# Language level, warnings and code generation, for every target.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)

# The build tree has the layout of an installation, so the same relative paths work in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# A fused multiply-add would round differently from the numerical contract.
set(weft_cxx_flags -ffp-contract=off -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                   -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND weft_cxx_flags -Wno-restrict) # GCC bug 105651: false alarms inside std::string
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_UNITY_BUILD)
  # GCC then collects its garbage from 512 MiB on, and not from 128 MiB. The code is the same.
  list(APPEND weft_cxx_flags --param=ggc-min-heapsize=524288)
endif()
if(WEFT_WARNINGS_AS_ERRORS)
  list(APPEND weft_cxx_flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${weft_cxx_flags}>")

if(WEFT_SANITIZE)
  add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WEFT_SANITIZE})
  # Beside AddressSanitizer, GCC gives this warning for sound code, std::regex and std::optional among it.
  if(WEFT_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_compile_options(-Wno-maybe-uninitialized)
  endif()
endif()
