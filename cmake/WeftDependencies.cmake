# Names all the required packages that are missing at once, with the command that installs them.

function(weft_check_dependencies)
  find_package(PkgConfig QUIET)
  # How to find it | Debian's package | conda-forge's
  set(required
      "program:pkg-config|pkgconf|pkg-config"
      "cmake:fmt|libfmt-dev|fmt"
      "cmake:CLI11|libcli11-dev|cli11"
      "cmake:nlohmann_json|nlohmann-json3-dev|nlohmann_json"
      "module:libhwy|libhwy-dev|libhwy"
      "module:hwloc|libhwloc-dev|libhwloc libxml2-devel"
      "module:pugixml|libpugixml-dev|pugixml"
      "module:yaml-cpp|libyaml-cpp-dev|yaml-cpp"
      "module:libisal|libisal-dev|isa-l"
      "module:libsodium|libsodium-dev|libsodium"
      "module:libzstd|libzstd-dev|zstd"
      "module:libcrypto|libssl-dev|openssl"
      "module:grpc++|libgrpc++-dev|libgrpc zlib"
      "module:protobuf|libprotobuf-dev|libprotobuf"
      "program:protoc|protobuf-compiler|libprotobuf"
      "program:grpc_cpp_plugin|protobuf-compiler-grpc|libgrpc")
  if(SKBUILD)
    list(APPEND required "python:Python.h|python3-dev|python")
  endif()
  foreach(entry IN LISTS required)
    string(REGEX MATCH "^(.+):(.+)\\|(.+)\\|(.+)$" entry "${entry}")
    set(kind ${CMAKE_MATCH_1})
    set(name ${CMAKE_MATCH_2})
    set(for_apt ${CMAKE_MATCH_3})
    set(for_conda ${CMAKE_MATCH_4})
    unset(found)
    if(kind STREQUAL program)
      find_program(found ${name} NO_CACHE)
    elseif(kind STREQUAL python)
      execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'))"
                      OUTPUT_VARIABLE headers OUTPUT_STRIP_TRAILING_WHITESPACE)
      find_file(found ${name} PATHS ${headers} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
    elseif(kind STREQUAL cmake)
      find_package(${name} QUIET)
      set(found ${${name}_FOUND})
    elseif(PKG_CONFIG_FOUND)
      pkg_check_modules(weft_probe_${name} QUIET ${name})
      set(found ${weft_probe_${name}_FOUND})
    endif()
    if(NOT found)
      string(APPEND names " ${name}")
      string(APPEND apt " ${for_apt}")
      string(APPEND conda " ${for_conda}")
    endif()
  endforeach()
  if(names)
    message(FATAL_ERROR "Weft cannot find:${names}. Install with one of\n"
                        "  sudo apt-get install${apt}\n"
                        "  conda install -c conda-forge${conda}\n")
  endif()
endfunction()

weft_check_dependencies()
