# The start of each script that uses libgpt2 from outside the checkout. It takes BUILD and GPT2_124M
# off the script's arguments, and moves into a temporary folder. Set $title before sourcing it.
# shellcheck shell=bash disable=SC2034,SC2154

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(cd "$1" && pwd)
model=$(cd "$2" && pwd)
shift 2
if [[ $(uname) != Linux ]]; then
  echo "SKIPPED: $title: its checks are written for Linux"
  exit 0
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

# picoGPT's README has this greedy continuation.
prompt="Alan Turing theorized that computers would one day become"
published=" the most powerful machines on the planet."

die() { echo "$title: error: $*" >&2; exit 1; }
quietly() { "$@" >"$work/log" 2>&1 || { tail -n 60 "$work/log" >&2; die "$* failed"; }; }

# Makes the repository libgpt2.git from the working tree as it is, committed or not.
commit_working_tree() {
  local git=(git --git-dir="$work/libgpt2.git" --work-tree="$root")
  git init --quiet --bare --initial-branch=main "$work/libgpt2.git"
  "${git[@]}" add --all
  "${git[@]}" -c user.name=test -c user.email=test@localhost commit --quiet --no-gpg-sign -m test
}
