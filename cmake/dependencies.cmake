# Finds the libraries. Nothing is downloaded: scripts/build.sh installs them.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
set(HDF5_PREFER_PARALLEL OFF)
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
find_package(hwy 1.0.3 REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(spdlog REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Iconv REQUIRED)  # part of glibc, but conda brings its own

if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

function(bert_find_library target header library)
  find_path(${target}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${target}_LIBRARY ${library} REQUIRED)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${${target}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${target}_INCLUDE_DIR})
endfunction()

# Debian's CMake package for oneDNN demands OpenCL's headers, which we do not use; the others have no package.
bert_find_library(oneDNN dnnl.h dnnl)
bert_find_library(xxHash xxhash.h xxhash)
bert_find_library(Utf8proc utf8proc.h utf8proc)
bert_find_library(Zstd zstd.h zstd)
bert_find_library(SentencePiece sentencepiece_processor.h sentencepiece)
bert_find_library(SentencePieceTrainer sentencepiece_trainer.h sentencepiece_train)
target_link_libraries(SentencePieceTrainer INTERFACE SentencePiece)
