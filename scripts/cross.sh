# ./run cross: builds for other machines on Debian or Ubuntu, and runs the tests on emulators.
# shellcheck shell=bash disable=SC2154  # ./run sets root, build and cores.

sources=$build/sources
# The tests that compare with recorded bits, on a tiny model and on GPT-2 124M.
recorded_tests='the recorded (bits|tokens)'

# apt gets lists of its own for source packages, so that the system's settings stay as they are.
source_apt() {
  quietly apt-get -o "Dir::Etc::SourceList=$sources/apt/sources.list" -o Dir::Etc::SourceParts=- \
    -o "Dir::State::Lists=$sources/apt/lists" -o "Dir::Cache=$sources/apt" "$@"
}

list_source_packages() {
  mkdir -p "$sources/apt/lists/partial"
  # shellcheck disable=SC2016  # These are apt's fields.
  apt-get indextargets --format '$(ORIGIN) deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Identifier: Packages' | sed -En 's/^(Debian|Ubuntu) //p' | sort -u >"$sources/apt/sources.list"
  [[ -s $sources/apt/sources.list ]] || die "apt knows no archive; run apt-get update"
  source_apt update
}

# unpack_sources PACKAGE...: unpacks each package's upstream sources from the system's archive.
unpack_sources() {
  local package draft=$sources/draft listed=false
  for package in "$@"; do
    [[ ! -d $sources/$package ]] || continue
    say "fetching the sources of $package"
    $listed || list_source_packages
    listed=true
    rm -rf "$draft"
    mkdir -p "$draft/tree"
    (cd "$draft" && source_apt source --only-source --download-only "$package")
    rm -f "$draft"/*.asc
    quietly tar -C "$draft/tree" --strip-components=1 -xf "$draft"/*.orig.tar.*
    mv "$draft/tree" "$sources/$package"
  done
}

# Debian removes fmt from spdlog's sources, so fmt is built separately.
build_fmt() {
  local folder=$build/$1/fmt
  [[ ! -d $folder/prefix ]] || return 0
  quietly cmake -S "$sources/fmtlib" -B "$folder" -G Ninja -DFMT_TEST=OFF -DFMT_DOC=OFF \
    --toolchain "$root/cmake/toolchains/$1.cmake" --install-prefix "$folder/prefix"
  quietly cmake --build "$folder" --target install
}

# use_sources PRESET NAME=PACKAGE...: adds to $flags what has CMake build the libraries from the
# system's sources. NAME is a dependency's, as FetchContent spells it.
use_sources() {
  local preset=$1 pair packages=(fmtlib)
  shift
  for pair in SPDLOG=spdlog NLOHMANN_JSON=nlohmann-json3 UTF8PROC=utf8proc "$@"; do
    packages+=("${pair#*=}")
    flags+=("-DFETCHCONTENT_SOURCE_DIR_${pair%=*}=$sources/${pair#*=}")
  done
  unpack_sources "${packages[@]}"
  build_fmt "$preset"
  flags+=(-DSPDLOG_FMT_EXTERNAL=ON "-DCMAKE_FIND_ROOT_PATH=$build/$preset/fmt/prefix" -DCMAKE_PREFIX_PATH=/)
}

# cross_build PRESET NAME=PACKAGE...
cross_build() {
  local flags=()
  use_sources "$@" CATCH2=catch2 EIGEN=eigen3
  configure "$1" "${flags[@]}"
  compile "$1" all
}

# cross_test PRESET [CTEST FLAGS]
cross_test() { (cd "$root" && ctest --parallel "$cores" --preset "$@"); }

# The real model's other tests would take an emulator hours.
test_real_model() {
  ctest --test-dir "$(folder_of "$1")" --output-on-failure --no-tests=error \
    --label-regex real --tests-regex "$recorded_tests"
}

cross_arm() {
  lock
  install_missing programs arm qemu
  cross_build arm
  unlock
  say "Neoverse N1, which has the dot-product instructions"
  QEMU_CPU=neoverse-n1 cross_test arm "$@"
  [[ $# -eq 0 ]] || return 0
  fetch_real_models
  QEMU_CPU=neoverse-n1 GPT2_ISA=neon test_real_model arm
  say "Cortex-A53, which lacks them"
  QEMU_CPU=cortex-a53 cross_test arm --tests-regex "$recorded_tests"
}

cross_windows() {
  local status=0
  # The tests get a Wine prefix of their own, and Wine does not offer to download Mono or Gecko.
  export WINEPREFIX=$build/windows/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
  lock
  install_missing programs windows
  mkdir -p "$WINEPREFIX"
  quietly wine wineboot --init
  cross_build windows CLI11=cli11 CURL=curl
  unlock
  fetch_real_models
  # Otherwise each test would start Wine's services anew, and wait for them to end.
  wineserver --wait
  wineserver --persistent=60 </dev/null &>/dev/null
  quietly wine wineboot
  cross_test windows "$@" || status=$?
  wineserver --kill
  return "$status"
}

# Runs the ordinary build on a processor whose newest instructions are SSE3.
cross_no_avx() {
  [[ $(uname -m) == x86_64 ]] || die "cross no-avx needs an x86-64 machine"
  lock
  install_missing qemu
  unlock
  build_with_tests gpt2_tests
  [[ $# -gt 0 ]] || set -- '*the recorded bits*,*the recorded tokens*,*features*,CRC-32C*'
  qemu-x86_64 -cpu qemu64 "$build/bin/gpt2_tests" "$@"
}

fetch_real_models() {
  [[ -z ${GPT2_TEST_MODELS:-} ]] || return 0
  build_programs generate
  fetch_models openai-community/gpt2 distilbert/distilgpt2
}

run_cross() {
  local machine=${1:-}
  has apt-get || die "cross takes its compilers and emulators from Debian's or Ubuntu's packages"
  case $machine in
    arm | windows | no-avx) shift; "cross_${machine/-/_}" "$@" ;;
    *) say "error: the machines are arm, windows and no-avx"; exit 2 ;;
  esac
}

run_all_cross() {
  if ! has apt-get || [[ $(uname -m) != x86_64 ]]; then
    echo "SKIPPED: cross: it needs Debian or Ubuntu on x86-64"
    return
  fi
  try_each run_cross "no-avx arm windows"
}
