#!/usr/bin/env bash
# A tour of what is in build/. It needs no privileges.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/build/bin:$PATH
WEFT_JOBS_DIR=$(mktemp -d)
export WEFT_JOBS_DIR
trap 'rm -rf "$WEFT_JOBS_DIR"' EXIT

# show TITLE COMMAND...
show() {
  local word
  printf '\n== %s\n$' "$1"
  for word in "${@:2}"; do
    if [[ $word == *' '* ]]; then printf ' %s' "${word@Q}"; else printf ' %s' "$word"; fi
  done
  echo
  "${@:2}"
}

under_mpirun() {
  local title="The same under mpirun" version
  # Open MPI refuses root, and more ranks than cores, unless it is told otherwise. MPICH knows neither option.
  local options=(--oversubscribe)
  [[ $EUID != 0 ]] || options+=(--allow-run-as-root)
  if ! version=$(mpirun --version 2>&1); then
    printf '\n== %s: skipped, since no mpirun runs here\n' "$title"
  elif [[ $version == *HYDRA* || $version == *Intel* ]]; then
    show "$title" mpirun -n 4 weft bench all-reduce -b 8 -e 2M -f 64
  elif [[ $(weft info | awk '$1 == "pmix" { print $2 }') != [0-9]* ]]; then
    printf '\n== %s: skipped, since Open MPI needs PMIx, and this build has none\n' "$title"
  else
    show "$title" mpirun "${options[@]}" -n 4 weft bench all-reduce -b 8 -e 2M -f 64
  fi
}

show "This machine" weft topo
show "An all-reduce on four ranks" weft run -n 4 -- weft bench all-reduce -b 8 -e 16M -f 8
# shellcheck disable=SC2016
show "The same as if on two hosts, which talk over TCP" \
  weft run -n 4 -- sh -c 'WEFT_HOST_ID=host$((RANK / 2)) weft bench all-reduce -b 8 -e 2M -f 64'
under_mpirun
show "A plan for two NVL72 racks" weft plan all-reduce --bytes 1G --preset gb200-nvl72 --ranks 144
if show "A hang, and its verdict" env WEFT_TIMEOUT=3 weft run -n 4 -- deadlock; then exit 1; fi
show "What the job left behind" weft status || [[ $? == 1 ]]
show "A job that loses a rank and finishes" weft run -n 4 --keep-going -- survive_a_loss
