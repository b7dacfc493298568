#!/usr/bin/env bash
# on_gpu.sh BUILD SCENARIO REPORT: the scenario must pass under the preload, and some rank must give that report.
set -uo pipefail
output=$(LD_PRELOAD=$1/lib/libweft-nccl.so WEFT_PRELOAD_REPORT=1 WEFT_TIMEOUT=60 "$1/bin/nccl_scenarios" "$2" 2>&1)
status=$?
echo "$output"
((status == 0)) || exit $status
grep -qF "$3 NCCL calls" <<<"$output"
