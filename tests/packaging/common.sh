# Sourced by each test, whose arguments are the source folder and the build folder.
set -euo pipefail
source_dir=$1
build_dir=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset TENON_CONFIG TENON_PLUGIN_PATH

# expect PATTERN COMMAND...: the command succeeds, and prints a line that matches.
expect() {
  local output
  output=$("${@:2}")
  grep -qE -e "$1" <<<"$output" && return
  printf 'expected /%s/ from: %s\n%s\n' "$1" "${*:2}" "$output" >&2
  exit 1
}

# expect_no PATTERN COMMAND...: the command succeeds, and prints no line that matches.
expect_no() {
  local output
  output=$("${@:2}")
  grep -E -e "$1" <<<"$output" >&2 || return 0
  printf 'did not expect /%s/ from: %s\n' "$1" "${*:2}" >&2
  exit 1
}

# follow PAGE HEADING...: runs the commands that a page of the manual gives under those headings.
follow() {
  local heading
  for heading in "${@:2}"; do
    sed -n "/^## $heading\$/,/^## /p" "$source_dir/docs/$1" | sed -n '/^```sh$/,/^```$/{/^```/!p}' | grep .
  done >commands.sh
  bash -e commands.sh
}
