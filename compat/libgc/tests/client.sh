#!/bin/sh
# client.sh EBB_RUN NAME: a real program gives its expected output, and it was ebb that collected.
set -eu
log=$(mktemp)
trap 'rm -f "$log"' EXIT
EBB_OPTIONS=log=stderr GC_INITIAL_HEAP_SIZE=1M "$1" "$(dirname "$0")/../clients/check" "$2" 2>"$log" ||
  { cat "$log"; exit 1; }
grep -q '^\[ebb .* full 3 ' "$log"
