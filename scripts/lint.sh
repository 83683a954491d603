#!/usr/bin/env bash
# Formatters, linters and type checks. It needs the build that scripts/test.sh makes.
# clang-tidy is slow, so it reads only what has changed since the commit given as the argument. The default is the
# last commit made 12 hours or more before HEAD: a fresh clone has no other branch to compare with.
# A changed file that this build does not compile, such as a CUDA file where there is no nvcc, is named and not read.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/job_count.sh
source "$(dirname "$0")/job_count.sh"
help_if_asked "$@"

# From version 21, clang-tidy skips the libraries' headers, and takes a quarter of the time.
suffix=''
if command -v clang-tidy-22 >/dev/null || apt-cache show clang-tidy-22 >/dev/null 2>&1; then suffix=-22; fi
install_packages git clang-format "clang-tidy$suffix" shellcheck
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

changed_files | python scripts/tidy.py --program "clang-tidy$suffix" --build "$BUILD_DIR" --passed "$CACHE_DIR/tidy" \
  --jobs "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}"
echo "lint: clean"
