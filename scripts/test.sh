#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Arguments go to cmake.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
help_if_asked "$@"

install_test_packages
install_python
use_test_python & # pip takes minutes on one core, which the build need not wait for
pip_job=$!
trap wait EXIT
options=(-DBERT_BUILD_TESTS=ON)
if [[ -n $(find_nvcc) ]]; then
  # CuTe is the independent authority on the simulator's tensor-core layouts.
  cutlass=$(fetch_wheel nvidia-cutlass==4.2.0.0)
  options+=("-DCUTLASS_INCLUDE_DIR=$cutlass/cutlass_library/source/include" -DBERT_CUDNN=ON)
  fetch_wheel nvidia-cuda-cuobjdump==13.2.86 >/dev/null # tests/profile reads registers and spills with it
fi
"$ROOT/scripts/build.sh" "${options[@]}" "$@"
ctest --test-dir "$BUILD_DIR" --output-on-failure --no-tests=error --parallel "$(nproc)"
wait "$pip_job"
use_test_python
cd "$ROOT"
python -m pytest -q --numprocesses=2 --dist=worksteal
