#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Arguments go to cmake.
# With --quick first, it runs a few tests of each part, in about three minutes on two cores.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/job_count.sh
source "$(dirname "$0")/job_count.sh"
help_if_asked "$@"

quick='' ctest_choice=() pytest_choice=()
if [[ ${1:-} == --quick ]]; then
  shift
  quick=1 ctest_choice=(--label-exclude slow) pytest_choice=(@tests/quick.txt)
fi
# One more than the cores, because tests also wait: for timeouts, for deadlines and for each other's ranks. Each of
# pytest's workers loads PyTorch, and more than six would only wait for the longest file.
cores=$(job_count)
at_once=$((cores < 6 ? cores + 1 : 6))

install_test_packages
install_python
use_test_python & # pip takes minutes on one core, which the build need not wait for
pip_job=$!
trap wait EXIT
# Only its MDS writer is used. It asks for older versions of NumPy and transformers than the tests have.
fetch_wheel mosaicml-streaming==0.13.0 >/dev/null
options=(-DBERT_BUILD_TESTS=ON -DBERT_ARROW=ON)
if [[ -n $(find_nvcc) ]]; then
  # CuTe is the independent authority on the simulator's tensor-core layouts.
  cutlass=$(fetch_wheel nvidia-cutlass==4.2.0.0)
  options+=("-DCUTLASS_INCLUDE_DIR=$cutlass/cutlass_library/source/include" -DBERT_CUDNN=ON)
  fetch_wheel nvidia-cuda-cuobjdump==13.2.86 >/dev/null # tests/profile reads registers and spills with it
fi
"$ROOT/scripts/build.sh" "${options[@]}" "$@"
OMP_WAIT_POLICY=passive OMPI_MCA_mpi_yield_when_idle=1 ctest --test-dir "$BUILD_DIR" --output-on-failure \
  --no-tests=error --parallel "$at_once" "${ctest_choice[@]}"
wait "$pip_job"
use_test_python
cd "$ROOT"
# The files start in the order of their folders' names, which puts the long ones in tests/gpu first.
python -m pytest -q --numprocesses="$at_once" --dist=loadgroup --no-loadscope-reorder "${pytest_choice[@]}"
[[ -z $quick ]] || echo "The quick tests passed. They are not the whole suite, which runs without --quick."
