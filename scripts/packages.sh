# The system packages that ./run needs, and how it installs them.
# shellcheck shell=bash disable=SC2154

# Columns: group, check, Debian's package, Homebrew's. A check is a command, a header in <> or a
# word that is_present knows, with | between alternatives.
# In Homebrew's column, - means that there is nothing to install on macOS.
packages() {
  cat <<'END'
programs  compiler                                         g++                   -
programs  cmake                                            cmake                 cmake
programs  ninja                                            ninja-build           ninja
programs  <spdlog/spdlog.h>                                libspdlog-dev         spdlog
programs  <nlohmann/json.hpp>                              nlohmann-json3-dev    nlohmann-json
programs  <utf8proc.h>                                     libutf8proc-dev       utf8proc
programs  <sentencepiece_processor.h>                      libsentencepiece-dev  sentencepiece
programs  <CLI/CLI.hpp>                                    libcli11-dev          cli11
programs  <histedit.h>                                     libedit-dev           -
programs  <curl/curl.h>                                    libcurl4-openssl-dev  -
programs  <openssl/evp.h>                                  libssl-dev            openssl
programs  certificates                                     ca-certificates       -
tests     <catch2/catch.hpp>|<catch2/catch_all.hpp>        catch2                catch2
tests     <eigen3/Eigen/Core>                              libeigen3-dev         eigen
tests     <simde/x86/avx512/dpbusd.h>                      libsimde-dev          simde
tests     boost_context                                    libboost-context-dev  -
tests     python3                                          python3               python
tests     gnu_parallel                                     parallel              parallel
python    python_headers                                   python3-dev           python
installs  git                                              git                   -
installs  ccache                                           ccache                ccache
game      <SDL2/SDL_test_font.h>                           libsdl2-dev           sdl2
game      python3                                          python3               python
package   git                                              git                   -
package   pkg-config                                       pkg-config            pkgconf
package   mcs                                              mono-mcs              mono
asan      ld.lld                                           lld                   -
clang     clang++                                          clang                 -
fuzz      libfuzzer                                        libclang-rt-dev       llvm
oldest    g++-11                                           g++-11                -
arm       aarch64-linux-gnu-g++                            g++-aarch64-linux-gnu -
qemu      qemu-aarch64                                     qemu-user             -
windows   x86_64-w64-mingw32-g++-posix                     g++-mingw-w64-x86-64-posix -
windows   python3                                          python3               -
windows   wine                                             wine                  -
windows   /usr/lib/wine/wine64                             wine64                -
lint      git                                              git                   -
lint      clang-format                                     clang-format          clang-format
lint      clang-tidy                                       clang-tidy            llvm
lint      shellcheck                                       shellcheck            shellcheck
web       cmake                                            cmake                 cmake
web       ninja                                            ninja-build           ninja
page      python3                                          python3               python
browsers  chromium                                         chromium              -
browsers  firefox-esr|firefox                              firefox-esr           -
venv      venv                                             python3-venv          python
END
}

if ! has apt-get && has brew; then
  HOMEBREW_PREFIX=${HOMEBREW_PREFIX:-$(brew --prefix)}
  # Homebrew keeps clang-tidy off the path.
  PATH=$PATH:$HOMEBREW_PREFIX/opt/llvm/bin
  export CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$HOMEBREW_PREFIX
fi

read -r -a compiler <<<"${CXX:-c++}"

has_header() {
  local prefix search=("${compiler[@]}") IFS=:
  if ! has "${compiler[0]}"; then
    [[ -n $(find /usr/include -path "*/${1//[<>]/}" 2>/dev/null) ]]
    return
  fi
  for prefix in ${CMAKE_PREFIX_PATH:-}; do search+=("-I$prefix/include"); done
  printf '#if !__has_include(%s)\n#error\n#endif\n' "$1" | "${search[@]}" -E -x c++ - &>/dev/null
}

is_present() {
  case $1 in
    *\|*) is_present "${1%%|*}" || is_present "${1#*|}" ;;
    \<*) has_header "$1" ;;
    # Debian puts the header in the package of all Boost's headers, and the library in its own.
    boost_context) [[ $("${compiler[0]}" -print-file-name=libboost_context.so 2>/dev/null) == /* ]] ;;
    compiler) has "${compiler[0]}" ;;
    certificates) ! has apt-get || [[ -f /etc/ssl/certs/ca-certificates.crt ]] ;;
    gnu_parallel) [[ $(parallel --version 2>/dev/null) == GNU* ]] ;;
    libfuzzer) compgen -G "$(clang++ -print-resource-dir 2>/dev/null)/lib/*/libclang_rt.fuzzer*" >/dev/null ;;
    python_headers) [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)/Python.h ]] ;;
    venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    *) has "$1" ;;
  esac </dev/null
}

# Prints the packages that the given groups lack, by Homebrew's names where it is the installer.
missing_packages() {
  local group check apt brew
  packages | while read -r group check apt brew; do
    if [[ " $* " != *" $group "* ]] || is_present "$check"; then continue; fi
    if has apt-get || ! has brew; then
      echo "$apt"
    elif [[ $brew != - ]]; then
      echo "$brew"
    fi
  done | xargs
}

cannot_install() {
  say "error: $1"
  say "or use CMake itself, which fetches most libraries: cmake -B build && cmake --build build"
  exit 1
}

install_with_apt() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
  if [[ $(id -u) != 0 ]]; then
    if ! has sudo || ! { sudo -n true 2>/dev/null || sudo -v; }; then
      cannot_install "installing needs root; as root, run: apt-get install $*"
    fi
    apt=(sudo "${apt[@]}")
  fi
  # One unreachable source should not stop an install from the others.
  "${apt[@]}" update </dev/null &>/dev/null || true
  quietly "${apt[@]}" install --yes --no-install-recommends "$@"
}

# install_missing GROUP...
install_missing() {
  local missing
  read -r -a missing <<<"$(missing_packages "$@")"
  [[ ${#missing[@]} -gt 0 ]] || return 0
  if has apt-get; then
    say "installing ${missing[*]}"
    install_with_apt "${missing[@]}"
  elif has brew; then
    say "installing ${missing[*]}"
    quietly brew install "${missing[@]}"
  else
    cannot_install "install this system's packages for what Debian calls: ${missing[*]}"
  fi
}

# use_conda NAME PACKAGE...: sets $prefix to conda-forge's packages. False without micromamba.
use_conda() {
  prefix=$build/conda/$1
  [[ ! -f $prefix/complete ]] || return 0
  has micromamba || return 1
  say "installing ${*:2} into $prefix"
  rm -rf "$prefix"
  quietly micromamba create --yes --prefix "$prefix" --channel conda-forge --override-channels "${@:2}"
  touch "$prefix/complete"
}
