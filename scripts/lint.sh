#!/usr/bin/env bash
# Formatters, linters and type checks. It needs the build that scripts/test.sh makes.
# clang-tidy is slow, so it reads only what has changed since the commit given as the argument. The default is the
# last commit made 12 hours or more before HEAD: a fresh clone has no other branch to compare with.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
help_if_asked "$@"

# From version 21, clang-tidy skips the libraries' headers, and takes a quarter of the time.
suffix=''
if command -v clang-tidy-22 >/dev/null || apt-cache show clang-tidy-22 >/dev/null 2>&1; then suffix=-22; fi
install_packages git clang-format "clang-tidy$suffix" shellcheck
export TIDY=clang-tidy$suffix
use_test_python
cd "$ROOT"

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

files '*.h' '*.cpp' '*.cuh' '*.cu' | xargs clang-format --dry-run --Werror
git grep --untracked -lE '^(#!/usr/bin/env bash|#!/bin/bash|# shellcheck shell=)' | xargs shellcheck --external-sources
ruff check --quiet
ruff format --check --quiet
mypy --no-error-summary scripts

base=${1:-$(git rev-list -1 --before=$(($(git log -1 --format=%ct) - 12 * 3600)) HEAD)}
changed_files() {
  git diff --name-only --diff-filter=d "${base:-$(git hash-object -t tree /dev/null)}"
  git ls-files --others --exclude-standard
}

# A header is checked through its own source file, or else through the first one that includes it.
source_of() {
  case $1 in
    *.cpp) echo "$1" ;;
    *.h) files "${1%.h}.cpp" | grep . || git grep -lF "#include \"${1#src/}\"" -- '*.cpp' | head -n 1 || true ;;
  esac
}

# A pass is remembered under the contents of the file and of our headers that it includes.
# GCC's folder supplies omp.h.
tidy() {
  local stamp headers
  mapfile -t headers < <(g++ -std=c++20 -MM -MG -I. -Isrc -Itests/gpusim "$1" 2>/dev/null | tr ' ' '\n' | sort -u)
  stamp=$CACHE_DIR/tidy/$({ "$TIDY" --version | grep version; cat .clang-tidy "$1" "${headers[@]}" 2>/dev/null; } |
    sha256sum | cut -c-32)
  [[ -e $stamp ]] && return
  "$TIDY" -p "$BUILD_DIR" --quiet --extra-arg=-Wno-{unknown-warning-option,deprecated-declarations} \
    --extra-arg="-idirafter$(g++ -print-file-name=include)" "$1" \
    2> >(grep -v 'warnings\? generated' >&2) && touch "$stamp"
}
export -f tidy
export CACHE_DIR BUILD_DIR
mkdir -p "$CACHE_DIR/tidy"

# Only what this build compiles: without nvcc, the CUDA host code has no headers to be read with.
compiled_files() { sed -n 's|^ *"file": "\(.*\)",\?$|\1|p' "$BUILD_DIR/compile_commands.json" | xargs -d '\n' realpath --relative-to=.; }

# shellcheck disable=SC2016  # the inner shell expands it
changed_files | while read -r file; do source_of "$file"; done | sort -u | { grep -xFf <(compiled_files) || true; } |
  xargs --no-run-if-empty -n 1 -P "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" bash -c 'tidy "$1"' tidy
echo "lint: clean"
