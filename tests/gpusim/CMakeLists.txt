# The GPU simulator: one library that `run` preloads. docs/simulator.md is its manual.
include(CheckCXXCompilerFlag)

find_package(Threads REQUIRED)

# What every simulated instruction and value passes through. All GPU tests wait for it.
add_library(gpusim_core OBJECT
  decoder/builder.cpp decoder/decoder.cpp decoder/operands.cpp
  engine/access.cpp engine/block.cpp engine/counters.cpp engine/kernel.cpp engine/loops.cpp engine/shared_memory.cpp
  engine/warp.cpp
  instructions/async_copy.cpp instructions/bits.cpp instructions/compare.cpp instructions/control.cpp
  instructions/convert.cpp instructions/float.cpp instructions/integer.cpp instructions/matrix.cpp
  instructions/memory.cpp instructions/opcodes.cpp instructions/warp_level.cpp
  cublaslt/product.cpp machine/memory.cpp nccl/collective.cpp ptx/parser.cpp)
# The entry points and their bookkeeping, which take longer to optimise than to run.
add_library(gpusim SHARED
  cublaslt/algorithms.cpp cublaslt/api.cpp cublaslt/problem.cpp
  machine/plants.cpp machine/profile.cpp machine/report.cpp machine/settings.cpp machine/streams.cpp
  nccl/api.cpp nccl/progress.cpp
  runtime/devices.cpp runtime/launch.cpp runtime/memory.cpp runtime/programs.cpp runtime/streams.cpp)
target_link_libraries(gpusim PRIVATE gpusim_core)
target_link_options(gpusim PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map -Wl,--as-needed -Wl,-z,defs)
set_target_properties(gpusim gpusim_core PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD ${BERT_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)

# The core's PUBLIC settings are those of both parts.
target_compile_features(gpusim_core PUBLIC cxx_std_20)
target_include_directories(gpusim_core PUBLIC .)
# Headers only. The vendors' libraries and oneDNN are found at run time, so that preloading stays light.
target_include_directories(gpusim_core SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
target_compile_definitions(gpusim_core PUBLIC GPUSIM_DNNL_LIBRARY="${onednn_file}" OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(gpusim_core PUBLIC fmt::fmt MPI::MPI_CXX Threads::Threads ${CMAKE_DL_LIBS})

# Optimised in every build type.
target_compile_options(gpusim_core PRIVATE -O3)
target_compile_options(gpusim PRIVATE -O1)
# Arithmetic must be exactly as written, and a register is read as whatever type an instruction names.
target_compile_options(gpusim_core PUBLIC -Wall -Wextra -Werror -ffp-contract=off -fno-math-errno -fno-trapping-math
  -fwrapv -fno-strict-aliasing -fno-semantic-interposition)
option(GPUSIM_NATIVE "Build the simulator for this machine's vector instructions" ON)
if(GPUSIM_NATIVE)
  foreach(flag -march=native -mprefer-vector-width=512)
    string(MAKE_C_IDENTIFIER "GPUSIM_HAS${flag}" supported)
    check_cxx_compiler_flag(${flag} ${supported})
    if(${supported})
      target_compile_options(gpusim_core PUBLIC ${flag})
    endif()
  endforeach()
endif()

add_subdirectory(selftest)
