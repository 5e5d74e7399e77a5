# The parts of ./run that concern the web module and its page: building, serving, testing and linting.
# shellcheck shell=bash disable=SC2154  # ./run sets root and build.

# Puts Emscripten on the path, with a Node that has relaxed SIMD. False if it cannot be had.
use_emscripten() {
  local prefix
  ! has emcc || return 0
  use_conda emscripten emscripten=4.0.9 || return 1
  PATH=$prefix/bin:$PATH
}

# build_web [TARGET...]: writes the module to build/web/. Without apt, CMake fetches the libraries.
build_web() {
  local flags=()
  lock
  install_missing web
  use_emscripten || die "the web build takes Emscripten 4: put emsdk's on the path, or install micromamba"
  if ! is_configured "$build/emscripten"; then
    say "a first build takes some minutes, as Emscripten compiles its own C and C++ libraries"
    if has apt-get; then use_sources emscripten; fi
    configure emscripten ${flags[@]+"${flags[@]}"}
  fi
  compile emscripten all "$@"
  unlock
}

run_web() {
  local serve=$root/bindings/web/serve.py
  if [[ $* == --build ]]; then
    build_web
    say "the module is $build/web/libgpt2.js"
    return
  fi
  lock
  install_missing page
  unlock
  # This answers --help, and refuses a wrong flag, before minutes of building.
  python3 "$serve" --check "$@"
  [[ " $* " != *" --help "* && " $* " != *" -h "* ]] || return 0
  build_programs convert
  build_web
  exec python3 "$serve" "$@"
}

# Runs the tests with Emscripten's Node, and with the system's too, which may be older. Then
# drives the page in browsers.
test_web() {
  local node system_node
  system_node=$(command -v node || true)
  if ! has emcc && ! has micromamba; then
    echo "SKIPPED: web: installing Emscripten takes micromamba"
    return 0
  fi
  build_with_tests convert score tokenize make_model
  build_web web_primitives
  for node in $(printf '%s\n' "$(command -v node)" "$system_node" | uniq); do
    say "Node $("$node" --version)"
    "$node" --test "$root"/tests/web/*.test.mjs
  done
  lock
  install_missing browsers
  unlock
  use_python playwright "$root/tests/web/requirements.txt"
  GPT2_BIN=$build/bin GPT2_WEB=$build/web \
    "$python" -B -m unittest discover --verbose --start-directory "$root/tests/web"
}

run_web_figures() {
  local model
  build_programs generate convert bench
  fetch_models openai-community/gpt2
  model=$(real_gpt2)
  build_web
  node "$root/tests/web/figures.mjs" "$model" "$@"
}

# Tells .ci/lint where eslint and tsc are.
use_javascript_linters() {
  local prefix
  if use_conda javascript eslint=9.39 typescript=5.9; then export GPT2_JAVASCRIPT_LINTERS=$prefix; fi
}
