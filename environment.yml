# Everything that a build needs, for a user without root. docs/building.md has the commands.
# On a cluster, remove the last two lines, and load the site's compiler, MPI and CUDA modules instead.
name: bert_pretrain
channels: [conda-forge, nodefaults]
dependencies:
  - cmake
  - ninja
  - pkg-config
  - cli11
  - fmt
  - hdf5=*=nompi*
  - libhwy
  - libsentencepiece
  - libutf8proc
  - nlohmann_json
  - onednn=*=omp*
  - spdlog>=1.12
  - xxhash
  - yaml-cpp
  - zlib
  - zstd
  - cxx-compiler
  - openmpi
