# shellcheck shell=bash
# The part of ./dev that makes packages in dist/, and tests them.

# nanobind can keep to Python's stable ABI from 3.12 on. An older python3 needs a wheel of its own beside that one.
wheel_pythons() {
  local newer=$PWD/.deps/python3.12
  pythons=(python3)
  python3 -c 'import sys; sys.exit(sys.version_info >= (3, 12))' || return 0
  if [[ -n $(conda_tool) ]]; then
    need_apart "$newer" python=3.12
    pythons+=("$newer/bin/python")
  else
    say "for a wheel that serves every Python from 3.12 on, name one: ./dev wheel python3.12"
  fi
}

# MPI and PMIx bring the site's hwloc into the process. Under the same names, they would call a mix of two versions.
rename_hwloc_symbols() {
  local folder=$1 names=$2 file
  nm -D --defined-only --format=just-symbols "$folder"/weft.libs/libhwloc-* | sed -n 's/^hwloc_.*/& weft_&/p' >"$names"
  for file in "$folder"/weft.libs/libhwloc-* "$folder"/weft/bin/* "$folder"/weft/lib/*.so*; do
    if [[ $(nm -D "$file") == *' hwloc_'* ]]; then patchelf --rename-dynamic-symbols "$names" "$file"; fi
  done
}

# build_wheel PYTHON
build_wheel() {
  local work=build/wheel-repair unpacked
  say "building a wheel with $("$1" --version)"
  rm -rf $work
  CC=${CC:-cc} CXX=${CXX:-c++} pip --python "$1" wheel -q . --disable-pip-version-check \
    --wheel-dir $work/built '--config-settings=build-dir=build/wheel-{cache_tag}' --config-settings=wheel.py-api=cp312
  # The driver, PMIx, UCX and verbs are loaded at run time, so auditwheel does not see them.
  auditwheel repair --exclude 'libmpi*' --exclude 'libnccl*' --zip-compression-level 1 --wheel-dir $work/repaired \
    $work/built/*.whl 2>$work/log || die "auditwheel has failed: $(<$work/log)"
  wheel unpack --dest $work $work/repaired/*.whl >/dev/null
  unpacked=$(echo $work/weft-*)
  rename_hwloc_symbols "$unpacked" $work/names
  # What this machine lacks, the wheel lacks too.
  "$unpacked/weft/bin/weft" info | sed -n '/^cuda \|^pmix /p'
  wheel pack --dest-dir dist "$unpacked"
}

# build_wheels [PYTHON...]
build_wheels() {
  local pythons=("$@") each
  for each; do command -v "$each" >/dev/null || die "there is no Python named '$each'"; done
  need build python
  use_ccache
  (($#)) || wheel_pythons
  # Before the tools' own Python comes first on the PATH.
  for each in "${!pythons[@]}"; do pythons[each]=$(command -v "${pythons[each]}"); done
  need_pinned wheel
  mkdir -p dist
  for each in "${pythons[@]}"; do build_wheel "$each"; done
}

build_debs() {
  [[ $(dependency_source build deb) != conda ]] || die "a .deb is built against the system's packages, which takes apt"
  need build deb
  configure release
  cmake --build build/release -j "${jobs:?}"
  cpack --config build/release/CPackConfig.cmake -B build/release/packages
  mkdir -p dist
  mv -v build/release/packages/*.deb dist/
}

test_packages() {
  local pytorch=$PWD/.deps/clean-torch
  need clean-root
  need_apart "$pytorch" "$(sed -n 's/^torch==/pytorch-cpu=/p' scripts/python-requirements.txt)"
  rm -f dist/weft-*.whl dist/weft*.deb
  ./dev wheel
  ./dev deb
  PATH=$PWD/.deps/wheel/bin:$PATH tests/install/audit_wheels.sh dist/weft-*.whl
  tests/install/clean_root.sh wheel dist/weft-*-abi3-*.whl "$pytorch"
  tests/install/clean_root.sh deb dist/weft_*.deb dist/weft-mpi_*.deb
}
