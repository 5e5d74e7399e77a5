# ./run compilers: the quick tests with the oldest supported toolchain, and with the newest.
# shellcheck shell=bash disable=SC2154  # ./run sets root, build and cores.

# try_compiler PRESET [CMAKE FLAGS]
try_compiler() {
  lock
  configure "$@"
  say "$("$CXX" --version | sed 1q), $(cmake --version | sed 1q)"
  compile "$1" all
  unlock
  (cd "$root" && ctest --preset "$1" --parallel "$cores")
}

try_oldest_compiler() {
  if ! has g++-11 && ! apt-cache show g++-11 &>/dev/null; then
    echo "SKIPPED: the oldest toolchain: this system has no package g++-11"
    return 0
  fi
  lock
  install_missing programs tests oldest
  unlock
  GPT2_PYTHON='' use_python oldest "$root/scripts/requirements-oldest.txt"
  PATH=$build/venv/oldest/bin:$PATH CC=gcc-11 CXX=g++-11 try_compiler oldest
}

try_newest_compiler() {
  local prefix
  if [[ $(uname) != Linux ]] || ! use_conda newest gcc gxx cmake ninja spdlog nlohmann_json \
    libutf8proc cli11 libcurl openssl catch2 eigen; then
    echo "SKIPPED: the newest toolchain: installing it takes Linux and micromamba"
    return 0
  fi
  PATH=$prefix/bin:$PATH CC=$prefix/bin/gcc CXX=$prefix/bin/g++ try_compiler newest \
    "-DCMAKE_PREFIX_PATH=$prefix" "-DCMAKE_BUILD_RPATH=$prefix/lib" -DCMAKE_IGNORE_PREFIX_PATH=/usr
}

try_toolchain() { "try_$1_compiler"; }

run_compilers() {
  local which
  for which in "$@"; do
    [[ $which == oldest || $which == newest ]] || { say "error: the compilers are oldest and newest"; exit 2; }
  done
  try_each try_toolchain "${*:-oldest newest}"
}
