# shellcheck shell=bash
# Installs what is missing from packages.tsv: with apt where that is possible, else into a conda-forge
# environment in .deps/. DEV_PACKAGES=apt|conda|none overrides the choice.

conda_prefix=$PWD/.deps/conda

# packages COLUMN GROUP...
packages() {
  local column=$1
  shift
  awk -F'\t' -v column="$column" -v groups=" $* " \
    '!/^#/ && index(groups, " " $1 " ") && $column != "-" { print $column }' scripts/packages.tsv
}

missing_apt_packages() {
  local package
  for package in $(packages 2 "$@"); do
    [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      echo "$package"
  done
}

can_be_root() {
  [[ $EUID == 0 ]] || sudo -n true 2>/dev/null || { [[ -t 0 ]] && id -nG | grep -qwE 'sudo|admin|wheel'; }
}

dependency_source() {
  if [[ -n ${DEV_PACKAGES:-} ]]; then
    echo "$DEV_PACKAGES"
  elif [[ ! -d $conda_prefix ]] && command -v apt-get >/dev/null &&
    { [[ -z $(missing_apt_packages "$@") ]] || can_be_root; }; then
    echo apt
  else
    echo conda
  fi
}

install_with_apt() {
  local missing as_root=()
  mapfile -t missing < <(missing_apt_packages "$@")
  ((${#missing[@]})) || return 0
  [[ $EUID == 0 ]] || as_root=(sudo)
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

conda_tool() { type -P micromamba mamba conda | head -n 1 || true; }

# from_conda_forge PREFIX PACKAGE...
from_conda_forge() {
  local verb=install
  [[ -d $1/conda-meta ]] || verb=create
  # With --quiet, micromamba hides its errors too.
  "$(conda_tool)" "$verb" -y -p "$1" --override-channels -c conda-forge "${@:2}" >/dev/null
}

install_with_conda() {
  local package missing=() optional=()
  for package in $(packages 3 "$@"); do
    ! compgen -G "$conda_prefix/conda-meta/${package%\?}-[0-9]*.json" >/dev/null || continue
    if [[ $package == *\? ]]; then optional+=("${package%\?}"); else missing+=("$package"); fi
  done
  if ((${#missing[@]})); then
    [[ -n $(conda_tool) ]] || die "cannot use apt here, and found no micromamba, mamba or conda. Install one of them,
or provide the packages of scripts/packages.tsv yourself and set DEV_PACKAGES=none."
    say "installing from conda-forge into .deps/conda: ${missing[*]}"
    from_conda_forge "$conda_prefix" "${missing[@]}"
    for package in "${optional[@]}"; do
      say "installing from conda-forge into .deps/conda: $package"
      from_conda_forge "$conda_prefix" "$package" || say "going on without $package"
    done
  fi
  export PATH=$conda_prefix/bin:$PATH CMAKE_PREFIX_PATH=$conda_prefix
  export PKG_CONFIG_PATH=$conda_prefix/lib/pkgconfig:$conda_prefix/share/pkgconfig
  export CC=$conda_prefix/bin/cc CXX=$conda_prefix/bin/c++
}

# need GROUP...
need() {
  case $(dependency_source "$@") in
    apt) install_with_apt "$@" ;;
    conda) install_with_conda "$@" ;;
    none) ;;
    *) die "DEV_PACKAGES must be apt, conda or none" ;;
  esac
}

# need_apart PREFIX PACKAGE: a later version than the system's, to test against.
need_apart() {
  ! compgen -G "$1/conda-meta/${2%=*}-[0-9]*.json" >/dev/null || return 0
  [[ -n $(conda_tool) ]] || die "$2 comes from conda-forge: install micromamba, mamba or conda"
  say "installing from conda-forge into ${1#"$PWD"/}: $2"
  from_conda_forge "$@"
}

current_ucx=$PWD/.deps/ucx
need_current_ucx() { need_apart "$current_ucx" ucx=1.22; }

# need_pinned NAME puts the tools of scripts/NAME-requirements.txt on the PATH.
need_pinned() {
  local venv=.deps/$1 requirements=scripts/$1-requirements.txt
  if ! cmp -s "$requirements" "$venv/requirements.txt"; then
    say "installing into $venv: $(xargs <"$requirements")"
    python3 -m venv "$venv"
    "$venv/bin/pip" install -q --disable-pip-version-check -r "$requirements"
    cp "$requirements" "$venv/requirements.txt"
  fi
  PATH=$PWD/$venv/bin:$PATH
}

# The linters are pinned, because each version formats and warns differently.
need_linters() {
  need lint
  need_pinned lint
}
