#!/usr/bin/env bash
# audit_wheels.sh WHEEL...: each keeps to the Python ABI and the manylinux policy that its name says, but for MPI and NCCL.
set -euxo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for file; do
  [[ $file != *-abi3-* ]] || abi3audit --strict --assume-minimum-abi3 3.12 "$file"
  rm -rf "${work:?}"/*
  wheel unpack --dest "$work" "$file"
  nm -D --format=just-symbols "$work"/weft-*/{weft.libs/*,weft/bin/weft,weft/lib/libweft.so.0} >"$work/symbols"
  [[ $(grep -c ^hwloc_ "$work/symbols") == 0 ]]

  # `auditwheel show` cannot be told to leave a library out, so it sees the wheel without the front ends that link those.
  find "$work"/weft-*/weft/lib -name '*.so*' -not -name 'libweft.so*' | while read -r library; do
    if [[ $(patchelf --print-needed "$library") =~ lib(mpi|nccl) ]]; then rm "$library"; fi
  done
  wheel pack --dest-dir "$work" "$work"/weft-*/
  tag=$(auditwheel show --json "$work"/*.whl | python3 -c 'import json, sys; print(json.load(sys.stdin)["overall_tag"])')
  [[ $tag == manylinux_* && $file == *$tag* ]]
done
