# The parts of ./run that concern CUDA: cuDNN's frontend and `toolkits`.
# shellcheck shell=bash disable=SC2034,SC2154

cudnn_frontend_version=1.35.1
cudnn_frontend=$build/cudnn-frontend-$cudnn_frontend_version

# CMake looks for the frontend only once it has found the rest of what cuDNN needs.
lacks_cudnn_frontend() { grep -qs '^GPT2_CUDNN_FRONTEND_DIR:.*NOTFOUND$' "$1/CMakeCache.txt"; }

# Only the headers are kept of NVIDIA's Python package.
fetch_cudnn_frontend() {
  local scratch=$cudnn_frontend.partial
  [[ ! -d $cudnn_frontend/include ]] || return 0
  install_missing venv
  say "fetching nvidia-cudnn-frontend $cudnn_frontend_version into $cudnn_frontend"
  rm -rf "$scratch"
  quietly python3 -m venv "$scratch"
  # The headers are alike in every wheel, so one is named that exists whatever the Python here.
  quietly "$scratch/bin/python" -m pip install --no-deps --no-compile --only-binary :all: \
    --python-version 3.12 --platform manylinux_2_28_x86_64 --target "$scratch/package" \
    "nvidia-cudnn-frontend==$cudnn_frontend_version"
  mkdir -p "$cudnn_frontend"
  mv "$scratch/package/include" "$cudnn_frontend"
  rm -rf "$scratch"
}

# add_cudnn_frontend BUILD_FOLDER
add_cudnn_frontend() {
  fetch_cudnn_frontend
  quietly cmake "-DGPT2_CUDNN_FRONTEND_DIR=$cudnn_frontend/include" "$1"
}

# look_for_cudnn BUILD_FOLDER: it may have been installed since that folder was configured.
look_for_cudnn() {
  if grep -qs '^GPT2_CUDNN_FRONTEND_DIR:PATH=/' "$1/CMakeCache.txt"; then return 0; fi
  quietly cmake "$1"
  if lacks_cudnn_frontend "$1"; then add_cudnn_frontend "$1"; fi
  show_choices
}

# use_toolkit MAJOR CUBLAS_PACKAGE CONDA_PACKAGES...: sets $nvcc to this machine's own if it is of that version,
# else to conda-forge's. Leaves it empty where there is no micromamba.
use_toolkit() {
  local major=$1 prefix
  nvcc=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc || true)
  [[ -z $nvcc || $("$nvcc" --version) != *"release $major."* ]] || return 0
  nvcc=
  if [[ $(uname) != Linux ]] || ! use_conda "cuda-$major" "${@:3}"; then return 0; fi
  nvcc=$prefix/bin/nvcc
  # cuBLAS's headers without its libraries, which are most of a gigabyte.
  compgen -G "$prefix/conda-meta/libcublas-dev-*" >/dev/null ||
    quietly micromamba install --yes --prefix "$prefix" --channel conda-forge --override-channels --no-deps "$2"
}

# try_build NAME EXPECTED_RUNTIME [CMAKE FLAGS]: builds two programs, and asks doctor what they are.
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
  lock
  install_missing programs tests
  try_toolkit 13 libcublas-dev=13.1.0 cuda-nvcc-impl cuda-cudart-dev cuda-version=13.0
  try_toolkit 12 libcublas-dev=12.9 cuda-nvcc-impl=12.9.86 cuda-cudart-dev cuda-version=12.9
  try_build none None
  unlock
}
