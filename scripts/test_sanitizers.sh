#!/usr/bin/env bash
# Builds the CPU programs and tests with AddressSanitizer and UBSan, and runs the quick tests on them.
# Any report fails it. It installs what scripts/test.sh does. The build is in build-sanitizers. Arguments go to cmake.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
help_if_asked "$@"

export BERT_BUILD_DIR=$ROOT/build-sanitizers
# The status is none of the programs' own, so a test that expects a failure cannot take a report for that failure.
# Leaks are not checked, since MPI has its own. The tests preload a library of faults ahead of the sanitizer's.
export ASAN_OPTIONS=exitcode=99:detect_leaks=0:verify_asan_link_order=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
export UBSAN_OPTIONS=exitcode=99:print_stacktrace=1${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}
# The sanitizer's shadow memory cannot be mapped under this test's limit on memory.
capped=tests/programs/test_encoding.py::test_memory_does_not_grow_with_the_input
export PYTEST_ADDOPTS="--deselect $capped ${PYTEST_ADDOPTS:-}"

exec "$ROOT/scripts/test.sh" --quick -DBERT_CUDA=OFF -DBERT_CUDNN=OFF -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all" "$@"
