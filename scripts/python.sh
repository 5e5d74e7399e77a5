# The parts of ./run that concern the Python package.
# shellcheck shell=bash disable=SC2154

# Configures the release build, with the package as one more target.
configure_with_python() {
  local python
  use_python package "$root/bindings/python/requirements.txt"
  lock
  install_missing programs tests python
  configure release -DGPT2_BUILD_PROGRAMS=ON -DGPT2_BUILD_TESTS=ON -DGPT2_BUILD_PYTHON=ON \
    "-DPython_EXECUTABLE=$(command -v "$python")"
  unlock
}

run_python_installs() {
  local model
  build_programs generate
  fetch_models openai-community/gpt2
  model=$(real_gpt2)
  lock
  install_missing venv python installs
  unlock
  bash "$root/tests/package/python.sh" "$build" "$model" "$@"
}

run_python_figures() {
  configure_with_python
  lock
  compile release generate gpt2_python
  unlock
  fetch_models openai-community/gpt2
  use_python python-figures "$root/tests/benchmarks/requirements-python.txt"
  PYTHONPATH=$build/python "$python" "$root/tests/benchmarks/python_figures.py" "$@"
}
