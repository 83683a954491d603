# Everything that a CPU build needs, for a user without root. docs/building.md has the commands.
# To use a site's compiler and MPI, remove the last two lines and set the variables given there.
name: bert_pretrain
channels: [conda-forge, nodefaults]
dependencies:
  - cmake
  - ninja
  - pkg-config
  - bzip2
  - cli11
  - fmt
  - hdf5=*=nompi*
  - icu
  - libarrow>=21
  - libhwy
  - liblzma-devel
  - libparquet
  - libsentencepiece
  - libutf8proc
  - nlohmann_json
  - onednn=3.*=omp*
  - pcre2
  - simdjson
  - spdlog>=1.12
  - xxhash
  - yaml-cpp
  - zlib
  - zstd
  - cxx-compiler
  - openmpi
