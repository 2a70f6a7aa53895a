#!/bin/sh
# check.sh MODEL: spin must find no fault in the model, and one in each of its broken variants.
set -eu
model=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect VARIANT ERRORS
expect() {
  spin "-D$1" -a "$model"
  cc -w -DSAFETY -o pan pan.c
  ./pan -m100000 -w22 >report
  if grep -q "errors: $2\$" report && ! grep -q 'too small' report; then
    echo "$1: $2 errors in $(awk '/states, stored/ { print $1 }' report) states"
  else
    echo "$1: expected $2 errors, but spin says:"
    cat report
    exit 1
  fi
}

expect SOUND 0
variants=$(sed -n 's/^ \* broken: //p' "$model")
for variant in $variants; do
  expect "$variant" 1
done
