#!/bin/sh
# check.sh output PROGRAM.scm COMMAND...   it prints exactly PROGRAM.out
# check.sh moving PROGRAM.scm COMMAND...   the same, and the collector moved objects meanwhile
# check.sh errors TABLE COMMAND...         each "program ==> message" fails with that message
# check.sh files - COMMAND...              sources of awkward encodings and sizes
set -eu
mode=$1 file=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
source=$work/program.scm

# fails_with MESSAGE COMMAND...
fails_with() {
  message=$1 status=0
  shift
  "$@" "$source" 2>"$work/errors" || status=$?
  [ $status = 1 ] && grep -qF -- "$message" "$work/errors" && return
  echo "expected status 1 and \"$message\", got status $status and: $(cat "$work/errors")"
  return 1
}

repeated() { yes "$2" | head -n "$1" | tr -d '\n'; }

case $mode in
output)
  "$@" "$file" >"$work/output"
  diff "${file%.scm}.out" "$work/output"
  ;;
moving)
  "$@" --stats "$file" >"$work/output" 2>"$work/stats" || { cat "$work/stats" && exit 1; }
  diff "${file%.scm}.out" "$work/output"
  grep -E ' [1-9][0-9]* bytes moved' "$work/stats"
  ;;
errors)
  while read -r line; do
    printf '%s\n' "${line% ==> *}" >"$source"
    fails_with "${line#* ==> }" "$@"
  done <"$file"
  ;;
files)
  fails_with "cannot read $source" "$@"
  : >"$source"
  "$@" "$source"
  printf '\357\273\277; note\r\n\r\n(write "a\r\nb\\\r\n  c")\r\n(write #\\a)\r\n' >"$source"
  [ "$("$@" "$source")" = '"a\nbc"#\a' ]
  printf '1\r\n\r\n\377' >"$source"
  fails_with ':3: the text is not UTF-8' "$@"
  # Cut short, too long for its value, half of a surrogate pair, past U+10FFFF, and a zero.
  for bytes in '\0360\0237\0230' '\0300\0257' '\0355\0240\0200' '\0364\0220\0200\0200' '\0'; do
    printf '; %b' "$bytes" >"$source"
    fails_with ':1: the text is not UTF-8' "$@"
  done
  repeated 100000 '(' >"$source"
  fails_with 'nested too deeply' "$@"
  echo "(display $(repeated 1990 '(let () ')7$(repeated 1991 ')')" >"$source"
  [ "$("$@" "$source")" = 7 ]
  long="($(repeated 300000 'a ')a)"
  echo "(write '$long)" >"$source"
  [ "$("$@" "$source")" = "$long" ]
  echo "(write (do ((i 0 (+ i 1)) (x 'a (list x))) ((= i 300000) x)))" >"$source"
  [ "$("$@" "$source")" = "$(repeated 300000 '(')a$(repeated 300000 ')')" ]
  ;;
esac
