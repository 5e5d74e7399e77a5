#!/usr/bin/env bash
# Uses libgpt2 as its users do, in a folder outside the checkout. `./run package` calls this.
# usage: run.sh BUILD GPT2_124M [PART...]
# All parts but git use the libraries that are in BUILD.
set -euo pipefail
all_parts=(headers cmake pkg_config programs samples game git)

title=package
# shellcheck source=tests/package/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
prefix="$work/moved here"

# prints TEXT COMMAND...
prints() {
  local output
  output=$("${@:2}") || die "${*:2} failed"
  [[ $output == "$1" ]] || die "${*:2} printed '$output', not '$1'"
}

# generates static|shared PROGRAM
generates() {
  local linked=static
  if [[ $(readelf --dynamic "$2") == *libgpt2.so* ]]; then linked=shared; fi
  [[ $linked == "$1" ]] || die "$2 has the $linked library, not the $1 one"
  prints "$published" "$2" "$model" "$prompt"
}

# build_host cpp|c FOLDER [CMAKE FLAGS]
build_host() {
  cp -R "$root/tests/package/$1" "$2"
  quietly cmake -G Ninja -S "$2" -B "$2/build" "${@:3}"
  quietly cmake --build "$2/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

install_and_move() {
  quietly cmake --install "$build" --prefix "$work/first" --strip
  mv first "$prefix"
  libdir=$(dirname "$(find "$prefix" -name libgpt2.so)")
  if grep -rIl -e "$root" -e "$work/first" "$prefix"; then die "those name a path of this build"; fi

  quietly cpack --config "$build/CPackConfig.cmake" -B archive
  tar -xzf archive/libgpt2-*.tar.gz
  diff -r libgpt2-*/ "$prefix" || die "the archive differs from what is installed"
}

check_headers() {
  local compiler header strict=(-fsyntax-only -Wall -Wextra -Wpedantic -Werror "-I$prefix/include")
  for compiler in g++ clang++; do
    for header in "$prefix"/include/gpt2/*; do
      echo "#include <gpt2/${header##*/}>" |
        "$compiler" -x c++ -std=c++20 -fno-exceptions -fno-rtti "${strict[@]}" -
    done
    echo "#include <gpt2/gpt2.h>" | "$compiler" -x c -std=c99 -Wstrict-prototypes "${strict[@]}" -
  done
}

check_cmake() {
  local language kind
  for language in cpp c; do
    build_host $language $language "-DCMAKE_PREFIX_PATH=$prefix"
    for kind in static shared; do generates $kind $language/build/host_$kind; done
  done
  grep -q '^BUILD_SHARED_LIBS:.*=ON' "$build/CMakeCache.txt" || kind=static
  generates "$kind" cpp/build/host_gpt2
}

check_pkg_config() {
  local package flags
  for package in gpt2 gpt2-static; do
    # shellcheck disable=SC2162 # pkg-config escapes the prefix's space.
    read -a flags <<<"$(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs $package)"
    cc "$root/tests/package/c/host.c" "${flags[@]}" -o "host_$package"
  done
  LD_LIBRARY_PATH=$libdir generates shared ./host_gpt2
  generates static ./host_gpt2-static
}

check_programs() {
  mkdir -p cache/libgpt2/models/openai-community bin
  ln -s "$model" cache/libgpt2/models/openai-community/gpt2
  XDG_CACHE_HOME=$work/cache HF_HUB_OFFLINE=1 prints "$prompt$published" "$prefix/bin/gpt2-generate" \
    --prompt "$prompt" --max-tokens 8 --temperature 0 --precision f32 --device cpu --quiet

  ln -s "$prefix/bin/gpt2-generate" "$build/bin/make_model" bin
  GPT2_BIN=bin PYTHONPATH=$root/tests/programs quietly python3 -B -m unittest \
    test_download.Download.test_an_installed_program_downloads_into_the_users_cache
}

# check_sample COMMAND...
check_sample() {
  local -x LC_ALL=C.UTF-8
  local text="«Привет», said the café's owner," expected
  expected=$("$prefix/bin/gpt2-generate" --model "$model" --prompt "$text" --max-tokens 40 --seed 7 \
    --device cpu --quiet)
  prints "${expected#"$text"}" "$@" модель "$text"
  if "$@" нигде "$text" 2>log || ! grep -q '^error: .*нигде' log; then
    die "$* did not report a missing model"
  fi
}

check_samples() {
  ln -s "$model" модель
  LD_LIBRARY_PATH=$libdir quietly bash "$root/tests/package/csharp/run.sh" "$build/bin"
  check_sample env "LD_LIBRARY_PATH=$libdir" mono Talk.exe
}

check_game() {
  local status=0
  "$build/bin/game" "$model" --headless 10 >report
  [[ $(grep ' tokens a second' report | grep -cv ' 0\.0 ') == 4 ]] || die "not all spoke: $(<report)"
  # SDL takes the signal as the player's wish to quit.
  SDL_VIDEODRIVER=dummy timeout --preserve-status 15 "$build/bin/game" "$model" >report || status=$?
  if [[ $status != 0 ]] || ! grep -q ' frames in ' report; then die "the game did not draw and quit"; fi
}

check_git() {
  local flags
  commit_working_tree
  build_host cpp fetched "-DGPT2_URL=file://$work/libgpt2.git" -DCMAKE_BUILD_TYPE=Release \
    -DBUILD_SHARED_LIBS=ON -DGPT2_CUDA=OFF -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
  generates shared fetched/build/host_gpt2
  generates static fetched/build/host_static

  if grep -E '"file".*/gpt2-src/(examples|tests)/' fetched/build/compile_commands.json; then
    die "more than the library was built"
  fi
  flags=$(sed -n 's/.*"command": "[^ ]* *\(.*\) -o CMakeFiles.bystander.*/\1/p' \
    fetched/build/compile_commands.json)
  [[ $flags == "${CXXFLAGS:+$CXXFLAGS }-O3 -DNDEBUG -fno-exceptions -fno-rtti -ffast-math -fvisibility=hidden -Wall -Wextra -Werror" ]] ||
    die "the host's flags became $flags"
  quietly cmake --install fetched/build --prefix "$work/host"
  [[ ! -e host ]] || die "the host installs our files"

  bash "$root/tests/c/shared_library.sh" fetched/build/_deps/gpt2-build/lib/libgpt2.{so,a} 1500000
}

[[ $# -gt 0 ]] || set -- "${all_parts[@]}"
for part in "$@"; do
  [[ " ${all_parts[*]} " == *" $part "* ]] || die "the parts are ${all_parts[*]}"
done
for part in "$@"; do
  [[ $part == git || $part == game || -d $prefix ]] || install_and_move
  "check_$part"
  echo "package: $part passed"
done
