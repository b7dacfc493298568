#!/usr/bin/env bash
# As job.sbatch, inside an image that has Weft. A .sif file runs under Apptainer, and anything else under Pyxis:
#   sbatch --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 container.sbatch ./weft.sqsh python train.py
#SBATCH --job-name=weft
#SBATCH --exclusive
#SBATCH --output=weft-%j.out
set -euo pipefail

image=${1:?usage: sbatch container.sbatch IMAGE [PROGRAM ARGUMENT...]}
shift
# Both share the host's network namespace, which a host's ranks need in order to share memory.
if [[ $image == *.sif ]]; then
  inside=(apptainer exec --nv --bind "$PWD" "$image")
else
  inside=("--container-image=$image" "--container-name=weft-$SLURM_JOB_ID"
    "--container-mounts=$PWD:$PWD" "--container-workdir=$PWD")
fi

report=weft-$SLURM_JOB_ID
rm -f "$report.json" # a requeued job keeps its id
read -ra options <<<"${CHECK_OPTIONS:-}"
if ! srun --mpi=pmix --cpu-bind=none --no-kill --kill-on-bad-exit=0 --wait=0 "${inside[@]}" \
  weft check --gate --budget "${CHECK_BUDGET:-3m}" "${options[@]}" \
  --save "$report.json" --html "$report.html" --write-hostfile "$report.hosts" ||
  ! grep -qs '"complete": true' "$report.json"; then # with these options, srun exits with 0 if it could not launch the tasks
  echo "The check failed, so the program was not started. See $report.html; $report.hosts lists the sound hosts." >&2
  exit 1
fi
(($# == 0)) || exec srun --mpi=pmix --kill-on-bad-exit=1 "${inside[@]}" "$@"
