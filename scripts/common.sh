# shellcheck shell=bash
# Shared by the other scripts: where things are, and installing what is missing.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Installed, ROOT is PREFIX/share/bert_pretrain, and there is nothing to build.
is_installed() { [[ ! -e $ROOT/CMakeLists.txt ]]; }
BUILD_DIR=${BERT_BUILD_DIR:-$(if is_installed; then dirname "$(dirname "$ROOT")"; else echo "$ROOT/build"; fi)}
CACHE_DIR=${XDG_CACHE_HOME:-~/.cache}/bert_pretrain # not $HOME, which a container or a job may lack
export BERT_BUILD_DIR=$BUILD_DIR

die() {
  echo "error: $*" >&2
  exit 2
}

# help_if_asked ARGUMENT...: prints the comment that opens the calling script, and exits.
help_if_asked() {
  [[ ${1:-} == --help || ${1:-} == -h ]] || return 0
  sed -n '1d; /^#/!q; s/^# *//p' "$0"
  exit 0
}

# install_packages NAME...: with apt, as root or through sudo. BERT_NO_INSTALL=1 leaves the system alone.
install_packages() {
  [[ -z ${BERT_NO_INSTALL:-} ]] || return 0
  command -v apt-get >/dev/null ||
    die "this system has no apt. Install the equivalents of: $*; then run again with BERT_NO_INSTALL=1"
  local name missing=() as_root=()
  for name in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$name" 2>/dev/null | head -n 1) == installed ]] || missing+=("$name")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "these packages are missing, and there is no sudo: ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing: ${missing[*]}"
  # One unreachable third-party source must not stop the install.
  "${as_root[@]}" apt-get update -q || echo "warning: apt-get update failed; trying the lists already here" >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}" ||
    die "apt could not install the libraries. Debian 12 and Ubuntu 24.04 are the oldest releases that have them all"
}

install_test_packages() { install_packages libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev; }
install_python() { install_packages python3 python3-venv ca-certificates; }

# fetch_wheel NAME==VERSION: unpacks a Python package that holds C++ files into the cache, and prints its folder.
# With --prefix first, it lays out one or more packages as an installation, with lib and include.
fetch_wheel() {
  local layout=--target
  if [[ $1 == --prefix ]]; then layout=$1 && shift; fi
  local folder=$CACHE_DIR/wheels/${1//[^A-Za-z0-9.-]/_}
  if [[ ! -d $folder ]]; then
    install_python >&2 &&
      python3 -m venv "$CACHE_DIR/pip" >&2 &&
      "$CACHE_DIR/pip/bin/python" -m pip install --quiet --no-deps --upgrade "$layout" "$folder.partial" "$@" >&2 &&
      mv "$folder.partial" "$folder" || return 1
  fi
  echo "$folder"
}

# Prints nvcc's path, or nothing. cmake/cuda.cmake looks in the same places.
find_nvcc() {
  local candidate
  for candidate in "${CUDACXX:-}" "${CUDA_HOME:-}/bin/nvcc" "${CUDA_PATH:-}/bin/nvcc" nvcc /usr/local/cuda/bin/nvcc; do
    command -v "$candidate" && return
  done
  return 0
}

# Puts the tests' Python first on PATH. It lives in the user's cache, so that checkouts share its gigabytes.
use_test_python() {
  local requirements=$ROOT/tests/requirements.txt venv=$CACHE_DIR/venv
  if ! cmp -s "$requirements" "$venv/requirements.txt" || ! "$venv/bin/python" -c '' 2>/dev/null; then
    install_python
    [[ -x $venv/bin/python ]] || python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --requirement "$requirements"
    cp "$requirements" "$venv/requirements.txt"
  fi
  export PATH=$venv/bin:$PATH
}

# Open MPI otherwise refuses to run as root, or to start more ranks than there are cores. Other launchers ignore these.
allow_local_ranks() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
}
