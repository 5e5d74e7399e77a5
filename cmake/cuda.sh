# What ./run fetches from NVIDIA's packages, and only for the commands that need it.
# shellcheck shell=bash disable=SC2154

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
