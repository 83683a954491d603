cmake_minimum_required(VERSION 3.22)
# C is enabled because FindHDF5 probes the library with it.
project(bert_pretrain VERSION 0.1.0 LANGUAGES C CXX)

option(BERT_BUILD_TESTS "Build the tests and benchmarks" OFF)
option(BERT_UNITY_BUILD "Compile each library as one unit, which is faster unless only one file has changed" ON)
option(BERT_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Installed programs still find CUDA's, conda's or a module's libraries.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(BERT_PROGRAMS bert_data bert_doctor bert_finetune bert_model bert_pretrain)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/onednn.cmake)
include(cmake/cuda.cmake)
include(cmake/arrow.cmake)

add_subdirectory(kernels)
add_subdirectory(src)
include(cmake/install.cmake)

if(BERT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
