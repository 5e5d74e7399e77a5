#!/usr/bin/env bash
# Takes each barrier out of the kernels in turn, and fails if the emulated tests do not notice.
# usage: tests/cuda/barriers.sh build/bin/gpt2_emulated_tests
set -euo pipefail
tests=$(realpath "$1")
cd "$(dirname "$0")/../../kernels/cuda"

passes() { GPT2_EMULATOR_WITHOUT=$1 GPT2_EMULATOR_SEED=$2 "$tests" --abort "[barriers]"; } &>/dev/null

passes "" 1 || { echo "the tests fail even with every barrier"; exit 1; }
status=0
while IFS=: read -r file line _; do
  if passes "$file:$line" 1 && passes "$file:$line" 2; then
    echo "MISSED $file:$line"
    status=1
  else
    echo "caught $file:$line"
  fi
done < <(grep -n -E '__sync(threads|warp)\(\)' ./*.cu ./*.cuh | cut -c3-)
exit $status
