name: build

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    # The linters' findings vary with their versions, and the code is kept clean for Debian 12's.
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # The CUDA emulator needs a toolkit, and CI fails without the emulator.
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: cuda
          create-args: cuda-nvcc-impl=12.9.86 cuda-cudart-dev libcublas-dev cuda-version=12.9
      - run: bash .ci/run
        shell: bash -el {0}

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: ./run test

  windows:
    runs-on: windows-2022
    timeout-minutes: 90
    defaults:
      run:
        shell: pwsh
    steps:
      - uses: actions/checkout@v4
      - uses: ilammy/msvc-dev-cmd@v1
      - uses: Jimver/cuda-toolkit@v0.2.29
        with:
          # CUDA 12 still serves the GTX 10 series.
          cuda: 12.9.1
          method: network
          sub-packages: '["nvcc", "cudart", "cublas", "cublas_dev", "thrust", "documentation"]'
      - name: Configure
        run: >
          cmake --preset release -G Ninja -DCMAKE_C_COMPILER=cl -DCMAKE_CXX_COMPILER=cl
          -DCMAKE_MSVC_RUNTIME_LIBRARY=MultiThreaded
      - run: cmake --build --preset release
      - name: Fail if CMake gave up on CUDA
        run: |
          $report = build/bin/doctor --json | ConvertFrom-Json
          if ($report.cuda.runtime.version -notlike '12.*') { throw $report.cuda.message }
      - name: Download the real models
        run: |
          foreach ($model in 'gpt2', 'distilgpt2') {
            build/bin/generate --model $model --max-tokens 1
          }
      - run: ctest --preset release --parallel 4
      - name: Pack, with cuBLAS and NVIDIA's licence
        run: |
          cmake --install build --prefix libgpt2
          if ($LASTEXITCODE) { throw 'the install failed' }
          Copy-Item "$env:CUDA_PATH/bin/cublas*64_12.dll" libgpt2/bin
          Copy-Item "$env:CUDA_PATH/EULA.txt" libgpt2/share/doc/gpt2/NVIDIA-EULA.txt
      - uses: actions/upload-artifact@v4
        with:
          name: libgpt2-windows-cuda12
          path: libgpt2
          if-no-files-found: error
