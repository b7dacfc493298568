#!/usr/bin/env bash
# Checks the allocation, and runs the program only if nothing is at fault:
#   sbatch --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 job.sbatch python train.py
# With no program it only checks. CHECK_OPTIONS may state an expectation, such as "--expect 380" or
# "--baseline accepted.json". The program then starts only if the check shows that it is met. CHECK_BUDGET
# limits the check's time.
#SBATCH --job-name=weft
#SBATCH --exclusive
#SBATCH --output=weft-%j.out
set -euo pipefail

report=weft-$SLURM_JOB_ID
rm -f "$report.json" # a requeued job keeps its id
read -ra options <<<"${CHECK_OPTIONS:-}"
# If a task dies, the others finish the check and name it.
if ! srun --mpi=pmix --cpu-bind=none --no-kill --kill-on-bad-exit=0 --wait=0 \
  weft check --gate --budget "${CHECK_BUDGET:-3m}" "${options[@]}" \
  --save "$report.json" --html "$report.html" --write-hostfile "$report.hosts" ||
  ! grep -qs '"complete": true' "$report.json"; then # with these options, srun exits with 0 if it could not launch the tasks
  echo "The check failed, so the program was not started. See $report.html; $report.hosts lists the sound hosts." >&2
  exit 1
fi
(($# == 0)) || exec srun --mpi=pmix --kill-on-bad-exit=1 "$@"
