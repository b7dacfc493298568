#compdef weft
# Completes the weft command in zsh.

_weft() {
  local program=${(Q)words[1]}
  local -a answer candidates
  answer=(${(f)"$(${program/#\~\//$HOME/} __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"})
  case $answer[1] in
    words)
      candidates=(${${${answer[2,-1]}%$'\t'}/$'\t'/:})
      _describe weft candidates
      ;;
    files)
      compset -P 1 '--*='
      _files
      ;;
    program*)
      shift ${answer[1]#program } words
      ((CURRENT -= ${answer[1]#program }))
      _normal
      ;;
  esac
}

# zsh either loads this file as the function's body, or is told to source it.
if [[ $funcstack[1] == _weft ]]; then _weft "$@"; else compdef _weft weft; fi
