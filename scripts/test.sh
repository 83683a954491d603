#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Arguments go to cmake.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev
use_test_python
"$ROOT/scripts/build.sh" -DBERT_BUILD_TESTS=ON "$@"
ctest --test-dir "$BUILD_DIR" --output-on-failure --no-tests=error
cd "$ROOT"
python -m pytest -q
