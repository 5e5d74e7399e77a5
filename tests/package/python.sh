#!/usr/bin/env bash
# Installs the Python package in each way, into a fresh virtual environment outside the checkout,
# and runs the README's Python lines there. `./run python-installs` calls this.
# usage: python.sh BUILD GPT2_124M [wheel|checkout|git...]
# The wheel is left in BUILD/wheels.
set -euo pipefail

title=python-installs
# shellcheck source=tests/package/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# The library is compiled once. With the build folder inside the sources, every path is the same
# relative to it wherever pip puts them, and so ccache serves the other builds.
export CCACHE_DIR=$build/ccache-python CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1
export CMAKE_CXX_COMPILER_LAUNCHER=ccache SKBUILD_BUILD_DIR=build/wheel TMPDIR=$work

commit_working_tree
git clone --quiet libgpt2.git sources

mkdir -p models/openai-community
ln -s "$model" models/openai-community/gpt2
awk '/^```/ { inside = $0 == "```python"; next } inside' "$root/README.md" >readme.py
[[ -s readme.py ]] || die "the README has no Python lines"

install_wheel() {
  local wheel
  rm -rf "$build/wheels"
  quietly wheel/bin/pip wheel --no-deps --wheel-dir "$build/wheels" ./sources
  wheel=$(echo "$build"/wheels/libgpt2-*.whl)
  echo "${wheel##*/}: $(wc -c <"$wheel") bytes"
  [[ $(wc -c <"$wheel") -le 5000000 ]] || die "the wheel is larger than 5 MB"
  if python3 -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then
    [[ $wheel == *-cp312-abi3-* ]] || die "the wheel is not built for the stable ABI"
  fi
  quietly wheel/bin/pip install --no-compile "$wheel"
}
install_checkout() { quietly checkout/bin/pip install --no-compile ./sources; }
install_git() { quietly git/bin/pip install --no-compile "git+file://$work/libgpt2.git"; }

# check_licences SITE_PACKAGES: what is compiled in, and each library that comes along.
check_licences() {
  local name
  for name in dlpack nanobind nlohmann_json spdlog utf8proc xgrammar "$1"/libgpt2/libs/*; do
    [[ $name != *'/*' ]] || continue
    compgen -G "$1/libgpt2-*.dist-info/licenses/${name##*/}/*" >/dev/null ||
      die "the package lacks the licence of ${name##*/}"
  done
}

[[ $# -gt 0 ]] || set -- wheel checkout git
for kind in "$@"; do
  python3 -m venv "$kind"
  "install_$kind"
  if ldd "$kind"/lib/*/site-packages/libgpt2/_core*.so |
    grep -Ev "vdso|ld-linux|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+)\.|/libgpt2/libs/"; then
    die "the module needs those libraries, which a user's machine may lack"
  fi
  check_licences "$(echo "$kind"/lib/*/site-packages)"
  export HF_HUB_OFFLINE=1
  quietly "$kind/bin/python" -W error readme.py
  quietly "$kind/bin/python" -c 'import libgpt2, sys
text = libgpt2.Engine().generate(sys.argv[1], temperature=0, max_tokens=8).text
assert text == sys.argv[2], text' "$prompt" "$published"
  echo "python-installs: $kind passed (at $SECONDS s)"
done
