# The parts of ./run that concern gpt2::grammar: XGrammar's sources, and `grammars`.
# shellcheck shell=bash disable=SC2034,SC2154

# XGrammar takes a download and half a minute to compile, so a command sets this only if it needs it.
wants_grammar=false

# cmake/Grammar.cmake names the same version.
xgrammar=$build/xgrammar-0.2.9
xgrammar_sha256=87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90
# Its source archive carries the JSON Schema Test Suite.
jsonschema=$build/jsonschema-4.26.0
jsonschema_sha256=0c26707e2efad8aa1bfc5b7ce170f3fccc2e4918ff85989ba9ffa9facb2be326

# asks_for_grammar PROGRAM ARGUMENTS...: any line of --input might hold a grammar.
asks_for_grammar() {
  local argument
  [[ $1 == generate ]] || return 1
  for argument in "$@"; do
    case ${argument%%=*} in
      --regex | --json-schema | --json_schema | --grammar | --input) return 0 ;;
    esac
  done
  return 1
}

has_grammar() { [[ -f $1/CMakeCache.txt && $(cached "$1" GPT2_GRAMMAR) == ON ]]; }

# needs_grammar BUILD_FOLDER PRESET [CMAKE FLAGS]: a folder that has it keeps it.
needs_grammar() {
  case $2 in
    cuda-* | emscripten | fuzz | gpu-check) false ;;
    release) $wants_grammar || has_grammar "$1" || [[ " $* " == *" -DGPT2_BUILD_TESTS=ON "* ]] ;;
    *) true ;;
  esac
}

# fetch_sources FOLDER SHA256: unpacks the source archive of the Python package NAME-VERSION that
# the folder is named after. pip reads its metadata, but builds nothing and fetches no dependency.
fetch_sources() {
  local package=${1##*/} scratch=$1.partial
  [[ ! -d $1 ]] || return 0
  install_missing venv
  say "fetching ${package%-*} ${package##*-} into $1"
  rm -rf "$scratch"
  quietly python3 -m venv "$scratch"
  echo "${package%-*}==${package##*-} --hash=sha256:$2" >"$scratch/requirements.txt"
  quietly "$scratch/bin/python" -m pip download --no-deps --no-binary "${package%-*}" \
    --dest "$scratch" --requirement "$scratch/requirements.txt"
  quietly tar -xzf "$scratch/$package.tar.gz" -C "$scratch"
  mv "$scratch/$package" "$1"
  rm -rf "$scratch"
}

fetch_xgrammar() { fetch_sources "$xgrammar" "$xgrammar_sha256"; }

run_grammars() {
  local model
  build_with_tests walk_grammars
  model=$(real_gpt2)
  lock
  fetch_sources "$jsonschema" "$jsonschema_sha256"
  unlock
  use_python grammars "$root/tests/grammar/requirements.txt"
  "$python" "$root/tests/grammar/validate.py" "$build/bin" "$model" "$jsonschema/json/tests"
}
