# shellcheck shell=bash
# Completes the weft command in bash.

_weft() {
  # Bash also splits words at = and :, so they are joined again. `starts` has each one's place in COMP_WORDS.
  local line=${COMP_LINE:0:COMP_POINT} words=() starts=() answer index part
  for ((index = 0; index <= COMP_CWORD; index++)); do
    if ((index == 0)) || [[ $line == [[:space:]]* ]]; then
      words+=('') starts+=("$index")
      line=${line#"${line%%[![:space:]]*}"}
    fi
    part=${COMP_WORDS[index]}
    ((index < COMP_CWORD)) || part=$line
    words[-1]+=$part
    line=${line#"$part"}
  done

  mapfile -t answer < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  case ${answer[0]-} in
    words)
      for part in "${answer[@]:1}"; do
        part=${part%%$'\t'*}
        COMPREPLY+=("${part#"${words[-1]%"$2"}"}")
      done
      ;;
    files) compopt -o default ;;
    program*)
      index=${starts[${answer[0]#program }]}
      if declare -F _command_offset >/dev/null; then # from the package bash-completion
        _command_offset "$index"
      else
        compopt -o default
        ((index < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$2")
      fi
      ;;
  esac
}

complete -F _weft weft
