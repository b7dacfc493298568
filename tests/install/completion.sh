#!/usr/bin/env bash
# completion.sh SHELL printed|installed: types lines into that shell, presses Tab, and checks what they become.
# The shell loads the script that the `weft` on the PATH prints, or finds the installed one itself.
set -euo pipefail
shell=$1 origin=$2
command -v "$shell" >/dev/null || { echo "$shell is not installed" && exit 77; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export HOME=$work XDG_CONFIG_HOME=$work XDG_DATA_HOME=$work XDG_CACHE_HOME=$work TERM=vt100
mkdir bin
touch machines.txt bin/unheard-of-solver
chmod +x bin/*
PATH=$work/bin:$PATH

# What is typed | what its last word becomes
cases=(
  'weft be|bench'
  'weft bench all-reduce-n|all-reduce-norm'
  'weft bench barrier --in-p|--in-place'
  'weft bench --device cu|cuda'
  'weft topo --format=js|--format=json'
  'weft run -H a:4,b:4 --bind=co|--bind=core'
  'weft run --hostfile mach|machines.txt'
  'weft run --hostfile=mach|--hostfile=machines.txt'
  'weft run -n 2 unheard-|unheard-of-solver'
  'weft run --bind=core -- unheard-|unheard-of-solver'
  'weft run -n 2 -- unheard-of-solver mach|machines.txt'
)
nested='weft run -H a:4 -- weft pl|plan'

# After Tab, Ctrl-A goes back to put a command before the line, which saves its last word.
type_lines() {
  echo "$1"
  # shellcheck disable=SC2016
  echo 'save() { echo "${@: -1}" >>results; }'
  printf '%s\t\001save \n' "${cases[@]%|*}"
  echo exit
}

case $shell-$origin in
  bash-printed) type_lines 'source <(weft completion bash)' >keys ;;
  bash-installed)
    cases+=("$nested")
    type_lines 'source /usr/share/bash-completion/bash_completion' >keys
    ;;
  zsh-*)
    cases+=("$nested")
    load=$([[ $origin == installed ]] || echo 'source <(weft completion zsh)')
    type_lines "bindkey -e; autoload compinit; compinit -u; $load" >keys
    ;;
  fish-*) cases+=("$nested") ;;
esac
case $shell in
  bash) bash --norc -i <keys >screen 2>&1 ;;
  zsh) script -qec 'zsh -f' /dev/null <keys >screen ;;
  fish)
    load=$([[ $origin == installed ]] || echo 'weft completion fish | source')
    fish -c "$load; for line in \$argv; complete --do-complete \$line | cut -f 1; end" "${cases[@]%|*}" >results
    ;;
esac
diff <(printf '%s\n' "${cases[@]#*|}") results
