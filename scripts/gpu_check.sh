# `./run gpu-check`.
# shellcheck shell=bash disable=SC2034,SC2154

gpu_pack=$root/.gpu-check/dependencies.tar.gz

# Packs Debian's packages as they are installed here, with the libraries that their links point to.
pack_for_gpu_check() {
  local file link stage=$build/gpu-check/packing
  has dpkg || die "packing takes Debian or Ubuntu"
  lock
  install_missing programs tests
  fetch_cudnn_frontend
  rm -rf "$stage"
  mkdir -p "$stage" "${gpu_pack%/*}"
  dpkg --listfiles libspdlog-dev libfmt-dev nlohmann-json3-dev libutf8proc-dev libcli11-dev \
    libedit-dev libbsd0 libmd0 libeigen3-dev "$(dpkg --search /usr/include/catch2 | cut -d: -f1)" |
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

# Points the build at the pack, through $flags. It fetches and installs nothing.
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
  local script=$root/tests/benchmarks/gpu_check.py targets=(device_tests doctor generate gpu_bench score)
  if [[ $* == --pack ]]; then pack_for_gpu_check; return; fi
  # A mistyped argument is refused before the build.
  "$python" -B "$script" --only-parse "$@" || exit
  [[ " $* " != *" --help "* && " $* " != *" -h "* ]] || return 0
  [[ " $* " != *" --emulated "* ]] || targets=("${targets[@]/#/emulated_}")
  mkdir -p "$results"
  lock
  if [[ -f $gpu_pack ]]; then use_gpu_pack; else install_missing programs tests; fi
  # PyTorch brings a cuDNN, and often the only one.
  if cudnn=$("$python" -c 'import nvidia.cudnn; print(*nvidia.cudnn.__path__)' 2>/dev/null); then
    export CUDNN_ROOT=$cudnn LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$cudnn/lib
  fi
  log=$results/gpu-check-build.log
  configure gpu-check "${flags[@]}"
  compile gpu-check make_model "${targets[@]}"
  unlock
  say "built in $SECONDS s"
  # The aim is ten minutes in all. After a slow build the checks still get five.
  "$python" -B "$script" --programs "$build/gpu-check/bin" --results "$results" \
    --seconds $((SECONDS < 270 ? 570 - SECONDS : 300)) "$@"
}
