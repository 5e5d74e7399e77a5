# The parts of ./run that concern CUDA: cuDNN's frontend, `toolkits` and `gpu-check`.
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
  local major=$1 prefix=$build/conda/cuda-$1
  shift
  nvcc=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc || true)
  [[ -z $nvcc || $("$nvcc" --version) != *"release $major."* ]] || return 0
  nvcc=$prefix/bin/nvcc
  [[ ! -f $prefix/complete ]] || return 0
  if ! has micromamba || [[ $(uname) != Linux ]]; then
    nvcc=
    return 0
  fi
  say "installing CUDA $major into $prefix"
  local from=(--yes --prefix "$prefix" --channel conda-forge --override-channels)
  rm -rf "$prefix"
  quietly micromamba create "${from[@]}" "${@:2}"
  # cuBLAS's headers without its libraries, which are most of a gigabyte.
  quietly micromamba install "${from[@]}" --no-deps "$1"
  touch "$prefix/complete"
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

gpu_pack=$root/.gpu-check/dependencies.tar.gz

# Debian's packages as they are installed here, with the libraries that their links point to.
pack_for_gpu_check() {
  local file link stage=$build/gpu-check/packing
  has dpkg || die "packing takes Debian or Ubuntu"
  lock
  install_missing programs tests
  fetch_cudnn_frontend
  rm -rf "$stage"
  mkdir -p "$stage" "${gpu_pack%/*}"
  dpkg --listfiles libspdlog-dev libfmt-dev nlohmann-json3-dev libutf8proc-dev libcli11-dev \
    libeigen3-dev "$(dpkg --search /usr/include/catch2 | cut -d: -f1)" |
    while IFS= read -r file; do
      [[ -f $file && $file != /usr/share/doc/* ]] || continue
      echo "${file#/}"
      [[ $file != *.so ]] || for link in "$file".*; do echo "${link#/}"; done
    done | tar --create --directory / --files-from - | tar --extract --directory "$stage"
  cp -R "$cudnn_frontend" "$stage/cudnn-frontend"
  tar --create --gzip --file "$gpu_pack.partial" --directory "$stage" .
  mv "$gpu_pack.partial" "$gpu_pack"
  rm -rf "$stage"
  unlock
  say "packed $(du -h "$gpu_pack" | cut -f1) into ${gpu_pack%/*}; take that folder along with the checkout"
}

# Adds to $flags, and fetches and installs nothing.
use_gpu_pack() {
  local tool folder=$build/gpu-check/dependencies
  for tool in "${compiler[0]}" cmake ninja python3; do
    has "$tool" || die "$tool is missing, and the pack holds only libraries"
  done
  # tar restores the files' times, so nothing is compiled again.
  rm -rf "$folder"
  mkdir -p "$folder"
  tar --extract --file "$gpu_pack" --directory "$folder"
  flags+=("-DCMAKE_PREFIX_PATH=$folder/usr" "-DGPT2_CUDNN_FRONTEND_DIR=$folder/cudnn-frontend/include"
    -DFETCHCONTENT_FULLY_DISCONNECTED=ON)
  for folder in "$folder"/usr/lib/*-linux-*; do
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
  done
}

run_gpu_check() {
  local python=${GPT2_PYTHON:-python3} results=${OUT:-$build/gpu-check} flags=(-DGPT2_BUILD_TESTS=ON) cudnn
  case $* in
    --pack) pack_for_gpu_check; return ;;
    ?*) say "error: gpu-check takes --pack or nothing"; exit 2 ;;
  esac
  mkdir -p "$results"
  lock
  if [[ -f $gpu_pack ]]; then use_gpu_pack; else install_missing programs tests; fi
  # PyTorch brings a cuDNN, and often the only one.
  if cudnn=$("$python" -c 'import nvidia.cudnn; print(*nvidia.cudnn.__path__)' 2>/dev/null); then
    export CUDNN_ROOT=$cudnn LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$cudnn/lib
  fi
  log=$results/gpu-check-build.log
  configure gpu-check "${flags[@]}"
  compile gpu-check bench doctor generate gpt2_tests make_model score
  unlock
  say "built in $SECONDS s"
  # On 16 cores that ends within ten minutes. A slower build does not cut the checks short.
  "$python" -B "$root/tests/benchmarks/gpu_check.py" "$build/gpu-check/bin" "$results" \
    --seconds $((SECONDS < 270 ? 570 - SECONDS : 300))
}
