# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completes the commands of npu from their own --help. Anything else is completed as a file.

_npu_complete() {
  local program=${1/#\~/$HOME} word=$2 previous=$3 help subcommands chosen='' earlier words
  help=$("$program" --help 2>/dev/null) || return
  subcommands=$(sed -n '/^Subcommands:/,/^$/s/^  \([^ ]\+\).*/\1/p' <<<"$help")
  for earlier in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $earlier != -- ]] || return
    [[ $earlier && $'\n'$subcommands$'\n' == *$'\n'"$earlier"$'\n'* ]] && chosen=$earlier
  done
  [[ ! $chosen ]] || help=$("$program" "$chosen" --help)

  if [[ $previous =~ ^--[a-z-]+$ && $help =~ $previous\ [A-Z]*:\(?\{([^}]*)\} ]]; then
    words=${BASH_REMATCH[1]//,/ }
  elif [[ $word == -* ]]; then
    words=$(grep -oE '^ +(-[a-z],)?--[a-z-]+' <<<"$help" | tr , ' ')
  elif [[ $previous != -* && (! $chosen || $program == *npu-ioctl) ]]; then
    # npu-ioctl takes one after another.
    words=$subcommands
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words:-}" -- "$word")
}

complete -o default -F _npu_complete npu npu-device npu-ioctl npu-vm npumgrd
