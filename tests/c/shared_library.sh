#!/usr/bin/env bash
# Fails unless an ELF libgpt2.so exports just what the public headers declare, needs only the C and
# C++ runtimes and, if a limit is given, is within it once stripped.
# usage: shared_library.sh SHARED STATIC [MOST_BYTES]
set -euo pipefail
export LC_ALL=C
shared=$1 static=$2 most_bytes=${3:-}
headers=$(dirname "${BASH_SOURCE[0]}")/../../include/gpt2

declared() {
  local names
  sed -n 's/^[a-z].* \(gpt2_[a-z_]*\)(.*/\1/p' "$headers/gpt2.h"
  names=$(sed -nE 's/^class (\[\[nodiscard\]\] )?(\w+) \{/\2/p; s/^\w[^(=]* (\w+)\(.*/\1/p' \
    "$headers"/*.hpp | paste -sd '|')
  nm --demangle "$static" | sed -n 's/^[0-9a-f]* T //p' | grep -E "^gpt2::($names)\b"
}

exported() {
  nm --demangle --dynamic --defined-only "$shared" | grep -v ' A GPT2_C' | cut -d ' ' -f 3- | sed 's/@.*//'
}

if ! diff <(declared | sort -u) <(exported | sort -u); then
  echo "error: < is not exported, and > should not be; see cmake/SharedLibrary.cmake"
  exit 1
fi
echo "exports: $(exported | sort -u | wc -l) functions"

needed=$(readelf --dynamic "$shared" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')
echo "needs: $(xargs <<<"$needed")"
if grep -vE '^(ld-|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind)\.so)' <<<"$needed"; then
  echo "error: the shared library must not need the above"
  exit 1
fi

[[ -n $most_bytes ]] || exit 0
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT
strip -o "$stripped" "$shared"
bytes=$(wc -c <"$stripped")
echo "stripped: $bytes bytes, of at most $most_bytes"
((bytes <= most_bytes))
