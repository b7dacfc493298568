#!/usr/bin/env bash
# An mpicc whose headers are not installed counts as no MPI. Once they are, the same build folder looks for it.
set -euxo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir bin
printf '#!/bin/sh\necho "cc -I%s/include -lm"\n' "$work" >bin/mpicc
chmod +x bin/mpicc
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.25)
project(user C)
include(WeftMpi)
find_package(MPI QUIET COMPONENTS C)
END
configure=(cmake -S . -B build "-DCMAKE_MODULE_PATH=$root/cmake" "-DMPI_C_COMPILER=$work/bin/mpicc")

"${configure[@]}"
[[ $(<build/CMakeCache.txt) != *MPI_C_HEADER_DIR* ]]
mkdir include
"${configure[@]}"
[[ $(<build/CMakeCache.txt) == *MPI_C_HEADER_DIR* ]]
