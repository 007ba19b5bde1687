# Bash completion for tenon. Commands and flags are read from --help, so they cannot go stale.
_tenon() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local path=("$1") words help index

  # Follow the words that name commands.
  for ((index = 1; ; ++index)); do
    help=$("${path[@]}" --help 2>/dev/null)
    words=$(sed -n '/^SUBCOMMANDS:/I,/^$/s/^  \([a-z][a-z-]*\).*/\1/p' <<<"$help")
    if ((index >= COMP_CWORD)) || ! grep -qxF -e "${COMP_WORDS[index]}" <<<"${words:-/}"; then break; fi
    path+=("${COMP_WORDS[index]}")
  done

  if [[ $previous == --use || $previous == --prefer ]]; then
    words=$("$1" backends --json 2>/dev/null | grep -oE '"id": ?"[A-Za-z0-9_-]+' | cut -d'"' -f4 | sort -u)
    mapfile -t COMPREPLY < <(compgen -P "${current%"${current##*,}"}" -W "$words" -- "${current##*,}")
    return
  fi
  if [[ $current == -* ]]; then
    words=$(grep -E '^ +-' <<<"$help" | grep -oE '^ +(-[a-z], ?)?--[a-z-]+' | grep -oE -- '--[a-z-]+')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _tenon tenon
