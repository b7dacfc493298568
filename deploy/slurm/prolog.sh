#!/bin/bash
# For Prolog= in slurm.conf: checks this node before a job. On a fault, Slurm drains the node and requeues the job.
# The settings below can be overridden in prolog.conf beside this file.
set -u
PATH=/usr/local/bin:/usr/bin:/bin

weft=weft
reports=/var/log/weft
baseline=/etc/weft/baseline.json # used if it exists: this node's `weft check --save`, from when it was sound
options=(--budget 30s)
limit=300 # seconds, after which the check counts as hung

settings=$(dirname "$0")/prolog.conf
# shellcheck source=/dev/null
[[ ! -e $settings ]] || source "$settings"

[[ ! -e $baseline && ! -L $baseline ]] || options+=(--baseline "$baseline")
# Another job's work would make a sound GPU look slow. Only a process id shows such work: without a driver, nvidia-smi
# prints its complaint in the same place.
if timeout 10 nvidia-smi --query-compute-apps=pid --format=csv,noheader 2>/dev/null | grep -qx '[0-9][0-9]*'; then
  options+=(--no-gpus)
fi

mkdir -p "$reports"
report=$reports/job-${SLURM_JOB_ID:-none}
rm -f "$report.json" # a requeued job keeps its id
# The verdict must not depend on a disk that may be full or read-only.
[[ ! -d $reports || ! -w $reports ]] || options+=(--save "$report.json")
# Without the job's variables, it runs as one rank that sees all the GPUs.
output=$(timeout --kill-after 5 "$limit" env -i PATH="$PATH" \
  "$weft" check --gate --quiet --no-switches "${options[@]}" 2>&1)
status=$?
printf '%s\n' "$output" >"$report.txt"

drain() {
  logger -t weft "$1 before job ${SLURM_JOB_ID:-}; see $report.txt"
  exit 1
}

if ((status == 0)); then
  rm -f "$report".{json,txt}
elif ((status == 1)) && [[ -s $report.json || $output == *$'\nFaults\n'* || $output == *"it is not shown"* ]]; then
  drain "the check failed"
elif ((status == 124 || status > 128)); then
  drain "the check hung or crashed"
elif [[ $output == *"--baseline $baseline:"* ]]; then
  drain "the baseline could not be read"
else
  # A check that cannot start, for a wrong path say, must not drain the whole cluster.
  logger -t weft "the check could not run; see $report.txt"
fi
exit 0
