#!/usr/bin/env bash
# Packs the programs, their libraries and gpu_check.sh for a GPU node with no network. See docs/gpu-check.md.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

usage() {
  cat <<'EOF'
Usage: scripts/bundle.sh [OPTION]... [-DCMAKE_OPTION]...
Builds the programs, the tests and the benchmarks, and packs them with the libraries that a GPU node may lack.

  --output FILE  default build/bert_pretrain-bundle.tar.xz
  --no-build     pack the build as it is
  --build-only   pack nothing: enough for scripts/gpu_check.sh in this checkout

Example: scripts/bundle.sh -DCMAKE_CUDA_ARCHITECTURES=90
EOF
}

MOST_MIB=50
BUILT=(bin/bert_pretrain bin/bert_doctor tests/unit_tests tests/gpu_bench tests/make_shard lib/libgpusim.so)
COPIED=(README.md configs data docs scripts/{common,gpu_check,gpu_env,gpu_stages}.sh tests/gpusim/run
  tests/bench/{gpu_against_pytorch,gpu_parity,torch_bert,torch_modernbert}.py)
# What the one nvcc line in docs/gpu-check.md needs, for changing a kernel on the node.
COPIED+=(kernels src/core src/backend/precision.h tests/bench/gpu_{bench.cpp,{card,cases,table}.{h,cpp}})
# The node's own: the C and C++ run times, which its driver also uses, and NVIDIA's libraries, which are too large.
NOT_PACKED='^(ld-linux.*|lib(c|m|dl|rt|util|pthread|resolv|stdc\+\+|gcc_s|cuda|cudart|cublas.*|nccl|cudnn.*|nvrtc))\.so'
# Open MPI's parts for fabrics, other launchers, files and OpenSHMEM. They would bring many libraries.
UNUSED_MPI='ofi|ucx|uct|psm|openib|flux|_(io|fcoll|sharedfp|atomic|memheap|scoll|spml|sshmem)_'

build() {
  [[ -n $(find_nvcc) ]] || die "nvcc was not found. Put it on PATH"
  install_test_packages
  "$ROOT/scripts/build.sh" -DBERT_BUILD_TESTS=ON -DBERT_CUDA=ON -DBERT_CUDNN=ON "$@"
}

# The launcher, and the plug-ins and messages that ldd cannot see.
add_mpi() {
  local runtime=$1 plugins pmix
  mpi_path() { ompi_info --parsable --path "$1" | cut -d: -f3-; }
  [[ $(ompi_info --version 2>/dev/null) == 'Open MPI v4.'* && $(ldd "$BUILD_DIR/bin/bert_pretrain") == *libopen-rte* ]] ||
    die "only a build with Open MPI 4 can be bundled. Build with Debian 12's or Ubuntu 24.04's"
  mkdir -p "$runtime"/{bin,etc,share,lib/openmpi,lib/pmix}
  cp -L "$(mpi_path bindir)/orterun" "$runtime/bin/mpiexec"
  cp -rL "$(mpi_path pkgdatadir)" "$runtime/share/openmpi"
  mapfile -t plugins < <(find "$(mpi_path pkglibdir)" -name 'mca_*.so' -printf '%f\n' | grep -vE "$UNUSED_MPI")
  (cd "$(mpi_path pkglibdir)" && cp -L "${plugins[@]}" "$runtime/lib/openmpi")
  pmix=$(ldd "$runtime"/lib/openmpi/mca_pmix_*.so | awk '$1 ~ /^libpmix/ { found = $3 } END { print found }')
  [[ -z $pmix ]] || find "$(dirname "$(realpath "$pmix")")" -path '*/pmix/*.so' -exec cp -L {} "$runtime/lib/pmix" \;
}

binaries() { find "$1"/{build,runtime/bin,runtime/lib} -type f; }

# ICU's tables take 30 MiB, and its converters for UTF-8, UTF-16 and UTF-32 need none. An empty library stands in.
empty_icu_tables() {
  local file
  for file in "$1"/libicudata.so.*; do
    [[ ! -e $file ]] || cc -shared -fPIC -x c -o "$file" - <<<"const char icudt${file##*.so.}_dat[64] = {0};"
  done
}

add_libraries() {
  local top=$1 name path file
  while read -r name path; do
    [[ ! $name =~ $NOT_PACKED ]] || continue
    [[ -f $path ]] || die "the build needs $name, which the loader cannot find. Add its folder to LD_LIBRARY_PATH"
    cp -L "$path" "$top/runtime/lib/$name"
  done < <(binaries "$top" | xargs -d '\n' ldd | sed -n 's/^\t\(\S*\) => \(.*\) \S*$/\1 \2/p' | sort -u -k1,1)
  empty_icu_tables "$top/runtime/lib"
  # Each file finds the others by itself. LD_LIBRARY_PATH would also force them on Python.
  while read -r file; do
    strip --strip-unneeded "$file"
    patchelf --force-rpath --set-rpath "\$ORIGIN/$(realpath --relative-to="${file%/*}" "$top/runtime/lib")" "$file"
  done < <(binaries "$top")
}

# An empty file, as mktemp leaves, holds nothing to lose.
is_bundle() { [[ -f $1 ]] && { [[ ! -s $1 ]] || tar -tf - -J bert_pretrain/scripts/gpu_check.sh <"$1" &>/dev/null; }; }

pack() {
  local top=$1/bert_pretrain file
  install_packages patchelf xz-utils binutils
  [[ ! -e $BUILD_DIR/lib/libbert_cudnn.so ]] || BUILT+=(lib/libbert_cudnn.so)
  for file in "${BUILT[@]}"; do
    [[ -e $BUILD_DIR/$file ]] || die "$BUILD_DIR/$file is missing. Run again without --no-build"
    install -D "$BUILD_DIR/$file" "$top/build/$file"
  done
  (cd "$ROOT" && cp -r --parents "${COPIED[@]}" "$top")
  git -C "$ROOT" describe --always --dirty >"$top/VERSION" 2>/dev/null || echo "an unknown commit" >"$top/VERSION"
  add_mpi "$top/runtime"
  add_libraries "$top"
  # Four programs hold the same kernels, and with a window this wide they are stored about once.
  tar -C "$1" --owner=0 --group=0 --sort=name -c bert_pretrain | xz --lzma2=preset=1,dict=128MiB >"$1/bundle.tar.xz"
  local bytes
  bytes=$(stat -c %s "$1/bundle.tar.xz")
  ((bytes < MOST_MIB << 20)) ||
    die "the bundle takes $((bytes >> 20)) MiB, and $MOST_MIB is the most. Pass fewer -DCMAKE_CUDA_ARCHITECTURES"
  mv "$1/bundle.tar.xz" "$output"
  echo "$output: $(numfmt --to=iec-i --suffix=B "$bytes"). On the node:"
  echo "  tar -xf ${output##*/} && bert_pretrain/scripts/gpu_check.sh"
}

output=$BUILD_DIR/bert_pretrain-bundle.tar.xz builds=1 packs=1 options=()
while (($# > 0)); do
  case $1 in
    -h | --help) usage && exit ;;
    --no-build) builds=0 ;;
    --build-only) packs=0 ;;
    --output)
      [[ -n ${2-} && -d $(dirname "$2") && ! -d $2 ]] || die "--output needs a file in a folder that exists"
      output=$2
      shift
      ;;
    -D*) options+=("$1") ;;
    *) die "unknown option $1; see --help" ;;
  esac
  shift
done
if ((packs)) && [[ -e $output ]] && ! is_bundle "$output"; then
  die "$output exists, and is not an earlier bundle. Choose another file with --output"
fi
if ((builds)); then build "${options[@]}"; fi
if ((packs)); then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  pack "$work"
fi
