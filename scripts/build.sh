#!/usr/bin/env bash
# Installs what is missing and makes a release build, with the programs in build/bin. Arguments go to cmake.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages g++ cmake ninja-build ccache pkg-config openmpi-bin libopenmpi-dev libhdf5-dev libdnnl-dev libhwy-dev \
  libyaml-cpp-dev nlohmann-json3-dev libcli11-dev libfmt-dev libspdlog-dev libutf8proc-dev libxxhash-dev

# NCCL is no part of the CUDA toolkit, and few distributions package it. NVIDIA's own wheel has the header and library.
nvcc=$(find_nvcc)
if [[ -n $nvcc && -z ${NCCL_ROOT:-}${NCCL_HOME:-}${BERT_NO_INSTALL:-} && $* != *NCCL_* && $* != *BERT_CUDA=OFF* ]] &&
  ! "$nvcc" -E -x c++ -include nccl.h /dev/null >/dev/null 2>&1; then
  major=$("$nvcc" --version | sed -n 's/.*release \([0-9]*\)\..*/\1/p')
  if ((major >= 12)); then
    wheel=$(fetch_wheel "nvidia-nccl-cu$major==2.28.9") ||
      die "NCCL could not be installed. Install it and set NCCL_ROOT, or pass -DBERT_CUDA=OFF"
    export NCCL_ROOT=$wheel/nvidia/nccl
  fi
fi

# A folder that plain cmake has configured keeps its generator.
generator=()
if [[ ! -f $BUILD_DIR/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
cmake -S "$ROOT" -B "$BUILD_DIR" "${generator[@]}" -DCMAKE_BUILD_TYPE=Release --log-level=WARNING "$@"
cmake --build "$BUILD_DIR" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
