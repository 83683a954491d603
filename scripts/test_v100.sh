#!/usr/bin/env bash
# Builds the kernels for sm_70, which CUDA 13 cannot, and runs attention's tests on a simulated V100. A spill fails it.
# It needs the packages that scripts/test.sh installs. CUDA 12.9 comes from conda-forge, through micromamba, mamba or
# conda, and takes 2 GB of the user's cache. The build is in build-v100. Arguments go to cmake.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/job_count.sh
source "$(dirname "$0")/job_count.sh"
help_if_asked "$@"

cuda=$CACHE_DIR/cuda-12.9
if [[ ! -e $cuda/complete ]]; then
  installer=$(type -P micromamba mamba conda | head -n 1) || true
  [[ -n $installer ]] || die "CUDA 12 comes from conda-forge. Put micromamba, mamba or conda on PATH"
  rm -rf "$cuda"
  "$installer" create --quiet --yes --prefix "$cuda" --override-channels --channel conda-forge \
    cuda-version=12.9 cuda-nvcc-impl cuda-nvtx-dev libcublas-dev
  touch "$cuda/complete"
fi
# conda-forge's NCCL needs a newer C++ library than the system's.
nccl=$(fetch_wheel nvidia-nccl-cu12==2.28.9) || die "NCCL could not be installed"

build=$ROOT/build-v100
cmake -S "$ROOT" -B "$build" -G Ninja -DCMAKE_BUILD_TYPE=Release --log-level=WARNING -DBERT_BUILD_TESTS=ON \
  -DBERT_WARNINGS_AS_ERRORS=ON -DBERT_CUDA=ON -DCMAKE_CUDA_COMPILER="$cuda/bin/nvcc" -DCMAKE_CUDA_ARCHITECTURES=70 \
  -DNCCL_ROOT="$nccl/nvidia/nccl" "$@"
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" --target volta_tests gpusim
ctest --test-dir "$build" --output-on-failure --no-tests=error --tests-regex '^simulated\.volta$'
