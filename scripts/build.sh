#!/usr/bin/env bash
# Installs what is missing and makes a release build, with the programs in build/bin. Arguments go to cmake.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/job_count.sh
source "$(dirname "$0")/job_count.sh"
help_if_asked "$@"

install_packages g++ cmake ninja-build ccache pkg-config openmpi-bin libopenmpi-dev libhdf5-dev libhwy-dev \
  libyaml-cpp-dev nlohmann-json3-dev libcli11-dev libfmt-dev libspdlog-dev libutf8proc-dev libxxhash-dev \
  libicu-dev libpcre2-dev libsimdjson-dev zlib1g-dev libzstd-dev liblzma-dev libbz2-dev libsentencepiece-dev

# Debian 12's oneDNN is too old for bf16. Intel's own wheels have version 3.2, built for GCC's OpenMP, on x86-64 only.
# Intel's later wheels need its SYCL run time.
if [[ -z ${BERT_NO_INSTALL:-}${ONEDNN_ROOT:-} && $* != *ONEDNN_ROOT* ]]; then
  if [[ $(uname -m) == x86_64 ]]; then
    ONEDNN_ROOT=$(fetch_wheel --prefix onednn-cpu-gomp==2023.2.0 onednn-devel-cpu-gomp==2023.2.0) ||
      die "oneDNN could not be installed. Install version 3 and set ONEDNN_ROOT"
    export ONEDNN_ROOT
  else
    install_packages libdnnl-dev
  fi
fi

# Debian and Ubuntu have no Apache Arrow. The Arrow project's own wheel has the C++ headers and libraries.
if [[ -z ${BERT_NO_INSTALL:-}${ARROW_ROOT:-} && $* != *ARROW_ROOT* && $* != *BERT_ARROW=OFF* ]]; then
  wheel=$(fetch_wheel pyarrow==27.0.0) ||
    die "Apache Arrow could not be installed. Install it and set ARROW_ROOT, or pass -DBERT_ARROW=OFF"
  export ARROW_ROOT=$wheel/pyarrow
fi

# NCCL and cuDNN are no part of the CUDA toolkit, and few distributions package them. NVIDIA's own wheels have the
# headers and libraries.
nvcc=$(find_nvcc)
major=0
if [[ -n $nvcc && -z ${BERT_NO_INSTALL:-} && $* != *BERT_CUDA=OFF* ]]; then
  major=$("$nvcc" --version | sed -n 's/.*release \([0-9]*\)\..*/\1/p')
fi
header_value() { "$nvcc" -E -x c++ -include "$1" -Xcompiler -dM /dev/null 2>/dev/null | sed -n "s/^#define $2 //p"; }

if ((major >= 12)) && [[ -z ${NCCL_ROOT:-}${NCCL_HOME:-} && $* != *NCCL_* && -z $(header_value nccl.h NCCL_MAJOR) ]]; then
  wheel=$(fetch_wheel "nvidia-nccl-cu$major==2.28.9") ||
    die "NCCL could not be installed. Install it and set NCCL_ROOT, or pass -DBERT_CUDA=OFF"
  export NCCL_ROOT=$wheel/nvidia/nccl
fi
if ((major >= 12)) && [[ $* == *BERT_CUDNN=ON* && $* != *BERT_CUDNN=OFF* ]]; then
  if [[ -z ${CUDNN_ROOT:-} && $* != *CUDNN_ROOT* ]] && ! (($(header_value cudnn_version.h CUDNN_MAJOR) + 0 == 9 &&
    $(header_value cudnn_version.h CUDNN_MINOR) + 0 >= 19)); then
    wheel=$(fetch_wheel "nvidia-cudnn-cu$major==9.19.0.56") || die "cuDNN could not be installed. Set CUDNN_ROOT"
    export CUDNN_ROOT=$wheel/nvidia/cudnn
  fi
  if [[ -z ${CUDNN_FRONTEND_ROOT:-} && $* != *CUDNN_FRONTEND_ROOT* ]]; then
    CUDNN_FRONTEND_ROOT=$(fetch_wheel nvidia-cudnn-frontend==1.23.0) ||
      die "cudnn-frontend could not be installed. Set CUDNN_FRONTEND_ROOT"
    export CUDNN_FRONTEND_ROOT
  fi
fi

# A folder that plain cmake has configured keeps its generator.
generator=()
if [[ ! -f $BUILD_DIR/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
cmake -S "$ROOT" -B "$BUILD_DIR" "${generator[@]}" -DCMAKE_BUILD_TYPE=Release --log-level=WARNING "$@"
cmake --build "$BUILD_DIR" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}"
