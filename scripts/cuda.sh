# The parts of ./run that concern CUDA: this machine's cards, cuDNN's frontend, and the slow tests.
# shellcheck shell=bash disable=SC2034,SC2154

# A command sets these for a build that serves every card, and for one that must have cuDNN.
every_card=false
wants_cudnn=false

cudnn_frontend_version=1.35.1
cudnn_frontend=$build/cudnn-frontend-$cudnn_frontend_version

list_cards() {
  nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader </dev/null 2>/dev/null || true
}

# Prints a checksum of all that CMake's choice of toolkit and cards depends on. Given one as
# GPT2_MACHINE, CMake builds for this machine's cards alone.
describe_machine() {
  local folder folders
  if $every_card; then return 0; fi
  IFS=: read -r -a folders <<<"$PATH:${CUDA_PATH:-}:${CMAKE_PREFIX_PATH:-}"
  {
    list_cards
    echo "${CUDACXX:-} ${CUDAHOSTCXX:-} ${CUDAToolkit_ROOT:-} ${CUDNN_ROOT:-} ${CUDNN_PATH:-}"
    for folder in "${folders[@]}" /usr/local/cuda* /opt/cuda* ~/cuda-*; do
      printf '%s\0' "$folder"/{nvcc,bin/nvcc,g++-[1-9]*,include/cublas_v2.h,include/cudnn_version.h}
    done | xargs -0 ls -iL /usr/include/{,*/}cudnn_version*.h /usr/include/cublas_v2.h 2>/dev/null || true
  } | sort -u | cksum | tr ' ' -
}

# machine_has_changed BUILD_FOLDER: true also if that folder was last configured for every card.
machine_has_changed() { [[ $(cached "$1" GPT2_MACHINE) != "$(describe_machine)" ]]; }

lacks_cudnn() { [[ $(cached "$1" GPT2_CUDNN_FRONTEND_DIR) != /* ]]; }

# CMake looks for the frontend only once it has found the rest of what cuDNN needs.
lacks_cudnn_frontend() { [[ $(cached "$1" GPT2_CUDNN_FRONTEND_DIR) == *NOTFOUND ]]; }

# cuDNN takes a download and a long compile, and runs only on sm_80 and later. So the programs of a
# machine without such a card are built without it, until it is asked for.
needs_cudnn() {
  $wants_cudnn || [[ $(cached "$1" GPT2_BUILD_TESTS) == ON ]] ||
    [[ -n $(list_cards | awk -F . '$1 + 0 >= 8') ]]
}

# Only the headers are kept of NVIDIA's Python package.
fetch_cudnn_frontend() {
  local scratch=$cudnn_frontend.partial
  [[ ! -d $cudnn_frontend/include ]] || return 0
  install_missing venv
  say "fetching nvidia-cudnn-frontend $cudnn_frontend_version into $cudnn_frontend"
  rm -rf "$scratch"
  quietly python3 -m venv "$scratch"
  # Every wheel has the same headers, so this asks for one that is known to exist.
  quietly "$scratch/bin/python" -m pip install --no-deps --no-compile --only-binary :all: \
    --python-version 3.12 --platform manylinux_2_28_x86_64 --target "$scratch/package" \
    "nvidia-cudnn-frontend==$cudnn_frontend_version"
  mkdir -p "$cudnn_frontend"
  mv "$scratch/package/include" "$cudnn_frontend"
  rm -rf "$scratch"
}

# add_cudnn_frontend BUILD_FOLDER: a failed download stops only a command that must have cuDNN.
add_cudnn_frontend() {
  if $wants_cudnn || [[ ${CI:-} == true ]]; then
    fetch_cudnn_frontend
  elif ! (log=$build/cudnn-frontend.log fetch_cudnn_frontend); then
    say "going on without cuDNN; --cudnn tries again"
    return 0
  fi
  GPT2_MACHINE=$(cached "$1" GPT2_MACHINE) \
    quietly cmake "-DGPT2_CUDNN_FRONTEND_DIR=$cudnn_frontend/include" "$1"
}

# use_toolkit MAJOR CUBLAS_PACKAGE CONDA_PACKAGES...: sets $nvcc to this machine's own if that has
# the version, and otherwise to conda-forge's. Leaves it empty where there is no micromamba.
use_toolkit() {
  local major=$1 prefix
  nvcc=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc || true)
  [[ -z $nvcc || $("$nvcc" --version) != *"release $major."* ]] || return 0
  nvcc=
  if [[ $(uname) != Linux ]] || ! use_conda "cuda-$major" "${@:3}"; then return 0; fi
  nvcc=$prefix/bin/nvcc
  # Only cuBLAS's headers are installed, since its libraries take most of a gigabyte.
  compgen -G "$prefix/conda-meta/libcublas-dev-*" >/dev/null ||
    quietly micromamba install --yes --prefix "$prefix" --channel conda-forge --override-channels --no-deps "$2"
}

# try_build NAME EXPECTED_RUNTIME [CMAKE FLAGS]: builds two programs, and checks their CUDA runtime.
try_build() {
  local name=cuda-$1 runtime=$2 report
  shift 2
  configure "$name" "$@"
  compile "$name" generate doctor
  report=$("$build/$name/bin/doctor" --json)
  python3 -c 'import json, re, sys
found = json.loads(sys.argv[1])["cuda"]
print("doctor: runtime", found["runtime"]["version"], "-", found["message"])
sys.exit(not re.fullmatch(sys.argv[2], str(found["runtime"]["version"])))' "$report" "$runtime" ||
    die "$name did not get the CUDA runtime that it should have"
  if has ldd && ldd "$build/$name/bin/generate" | grep -E 'lib(cuda|cublas|cudnn|nvidia|nvrtc)'; then
    die "$name links to these, so it would not start without them"
  fi
}

# try_toolkit MAJOR CUBLAS_PACKAGE CONDA_PACKAGES...
try_toolkit() {
  use_toolkit "$@"
  if [[ -z $nvcc ]]; then
    echo "SKIPPED: CUDA $1: it is not this machine's nvcc, and installing it takes Linux and micromamba"
    return 0
  fi
  try_build "$1" "$1\\..*" "-DGPT2_NVCC=$nvcc"
  compile "cuda-$1" spills
  show_choices
}

run_toolkits() {
  local every_card=true
  lock
  install_missing programs tests
  try_toolkit 13 libcublas-dev=13.1.0 cuda-nvcc-impl cuda-cudart-dev cuda-version=13.0
  try_toolkit 12 libcublas-dev=12.9 cuda-nvcc-impl=12.9.86 cuda-cudart-dev cuda-version=12.9
  try_build none None
  unlock
}

# Ends the part as skipped where the emulator cannot be built.
build_emulated_tests() {
  lock
  install_missing programs tests
  configure release -DGPT2_BUILD_PROGRAMS=ON -DGPT2_BUILD_TESTS=ON
  if grep -s -o 'SKIPPED: the CUDA emulator[^"]*' "$build/tests/emulator/CTestTestfile.cmake"; then
    exit 0
  fi
  compile release gpt2_emulated_tests
  unlock
}

# run_emulated_gpt2 [CTEST FLAGS]
run_emulated_gpt2() {
  build_emulated_tests
  # Only the download needs generate.
  if [[ -z ${GPT2_TEST_MODELS:-} ]]; then build_with_tests; fi
  (cd "$root" && ctest --preset emulated-gpt2 --parallel "$cores" "$@")
}

run_barriers() {
  build_emulated_tests
  bash "$root/tests/cuda/barriers.sh" "$build/bin/gpt2_emulated_tests"
}
