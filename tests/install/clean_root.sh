#!/usr/bin/env bash
# Installs a package into a new, minimal Debian, and uses it there. It needs root.
#   clean_root.sh wheel WHEEL PYTORCH   PYTORCH is a conda environment. The root is a later release than Debian 12,
#                                       so that its Python, hwloc, PMIx and MPI are not the builder's.
#   clean_root.sh deb WEFT WEFT_MPI     The root is this machine's release.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

if [[ $$ != 1 ]]; then
  [[ $EUID == 0 ]] || { echo "$0: chroot needs root" >&2 && exit 1; }
  # The root is a tmpfs, which ends with these namespaces, as every process in it does.
  CLEAN_ROOT=$(mktemp -d)
  trap 'rmdir "$CLEAN_ROOT"' EXIT
  CLEAN_ROOT=$CLEAN_ROOT unshare --mount --pid --fork --kill-child --mount-proc "$0" "$@"
  exit
fi
root=$CLEAN_ROOT

# make_root RELEASE
make_root() {
  mount -t tmpfs -o mode=755 tmpfs "$root"
  mmdebstrap --quiet --variant=apt --skip=cleanup/apt/lists "$1" "$root"
  mount -t proc proc "$root/proc"
  mount --rbind /sys "$root/sys"
  mount --rbind /dev "$root/dev"
  mount -t tmpfs tmpfs "$root/dev/shm"
  cp -r "$here/../../examples" "$root/"
}

enter=(chroot "$root" env -i PATH=/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
install() { "${enter[@]}" apt-get install -y -qq --no-install-recommends "$@" >/dev/null; }
# Only apt has a network.
inside() { unshare --net sh -c 'ip link set lo up && exec "$@"' sh "${enter[@]}" timeout 600 "$@"; }

# under_mpi WEFT FRONT_END
under_mpi() {
  local mpirun=(mpirun --oversubscribe -n 2)
  inside "${mpirun[@]}" "$1" bench all-reduce -b 8 -e 8 --format json | grep -E '"ranks": ?2'
  inside "${mpirun[@]}" env "LD_PRELOAD=$2" WEFT_PRELOAD_REPORT=1 /mpi_sum 2>&1 | grep -E 'MPI_Allreduce: took [1-9]'
}

test_wheel() {
  local wheel=/${1##*/} pytorch=$2 package
  make_root trixie
  cp "$1" "$root/"
  install python3-venv
  [[ -z $(find "$root/usr" -regextype egrep -regex '.*/lib(fmt|hwloc|hwy|isal|sodium|grpc|protobuf|absl|pugixml|yaml-cpp).*') ]]
  inside python3 -m venv /venv
  inside /venv/bin/pip install -q --no-index "$wheel"
  inside /venv/bin/weft run -n 3 -- /venv/bin/weft bench all-reduce -b 8 -e 1M -f 64
  # shellcheck disable=SC2016
  inside /venv/bin/weft run -n 2 -- sh -c 'WEFT_HOST_ID=host$RANK /venv/bin/weft bench all-reduce -b 8 -e 1M -f 64'
  inside /venv/bin/weft run -n 2 -- /venv/bin/python -c '
import array, weft
total = array.array("i", [21])
weft.Communicator().all_reduce(total)
assert total[0] == 42 and weft.topology(preset="dgx-h100")["summary"]["gpus"] == 8'

  # The backend is compiled at its first use.
  install g++
  mkdir -p "$root$pytorch"
  cp -a "$pytorch/." "$root$pytorch"
  inside /venv/bin/pip --python "$pytorch/bin/python" install -q --no-index --root-user-action=ignore "$wheel"
  local ddp=("$pytorch/bin/weft" run -n 2 -- "$pytorch/bin/python" /examples/pytorch/ddp.py --steps 11) with_weft with_gloo
  with_weft=$(inside "${ddp[@]}" --backend weft)
  with_gloo=$(inside env GLOO_SOCKET_IFNAME=lo "${ddp[@]}" --backend gloo)
  [[ $with_weft == *'step 10: loss '* && $with_weft == "$with_gloo" ]]

  install openmpi-bin libhwloc-plugins
  package=$(inside /venv/bin/python -c 'import weft; print(*weft.__path__)')
  mpicc "$here/mpi_sum.c" -o "$root/mpi_sum"
  under_mpi /venv/bin/weft "$package/lib/libweft-mpi.so"
}

test_deb() {
  # shellcheck disable=SC1091
  make_root "$(source /etc/os-release && echo "$VERSION_CODENAME")"
  cp "$1" "$2" "$root/"
  install "/${1##*/}"
  [[ -z $(find "$root/usr" -name 'libmpi*') ]]
  inside weft run -n 3 -- weft bench all-reduce -b 8 -e 1M -f 64

  install gcc libc6-dev pkgconf
  # shellcheck disable=SC2016
  inside sh -c 'gcc /examples/sum_of_ranks.c $(pkg-config --cflags --libs weft) -o /sum_of_ranks'
  [[ $(inside weft run -n 4 -- /sum_of_ranks) == "the ranks add up to 6" ]]

  install bash-completion fish zsh
  cp "$here/completion.sh" "$root/"
  for shell in bash fish zsh; do inside /completion.sh "$shell" installed; done

  install "/${2##*/}" openmpi-bin
  mpicc "$here/mpi_sum.c" -o "$root/mpi_sum"
  under_mpi weft libweft-mpi.so

  inside dpkg --purge weft-mpi weft
  [[ -z $(find "$root/usr" -name '*weft*') ]]
}

set -x
"test_$1" "${@:2}"
