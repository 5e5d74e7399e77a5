#!/usr/bin/env bash
# Tests the C# package under Mono, and leaves its sample in the current folder as Talk.exe.
# usage: run.sh BIN, with libgpt2.so and libgpt2_grammar.so on LD_LIBRARY_PATH
set -euo pipefail
export LC_ALL=C.UTF-8
bin=$1
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$here/../../..
package=$root/bindings/csharp

die() { echo "error: $*" >&2; exit 1; }

# From a git URL, Unity ignores whatever has no .meta file.
for file in "$package"/*[^~] "$package"/Runtime/*; do
  [[ $file == *.meta || -f $file.meta ]] || die "$file has no .meta file"
done
version=$(sed -n 's/^project(gpt2 VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")
grep -qF "\"version\": \"$version\"" "$package/package.json" || die "package.json is not at $version"

mcs -warnaserror -unsafe -target:library "$package"/Runtime/*.cs -out:LibGpt2.dll
mcs -warnaserror -r:LibGpt2.dll "$package"/Samples~/Talk/Talk.cs -out:Talk.exe
awk '/^```/ { sample = /csharp/ ? "sample" NR ".cs" : ""; next } sample { print >sample }' \
  "$package/README.md"
mcs -warnaserror -r:LibGpt2.dll -target:library sample*.cs -out:Readme.dll
# The tests reach inside the package, so they are compiled with it.
mcs -warnaserror -unsafe "$package"/Runtime/*.cs "$here"/*.cs -out:Tests.exe
mono Tests.exe --layouts | cc -x c -std=c11 -fsyntax-only "-I$root/include" -

"$bin/make_model" tiny
"$bin/convert" --model ./tiny --output tiny.safetensors --quiet
mono Tests.exe tiny tiny.safetensors
