# The simulator's own tests. Their programs are linked as the product is, and all run through `run`.
set(CUTLASS_INCLUDE_DIR "" CACHE PATH "The folder that holds cute/, for checking the simulator's fragment layouts")

# PTX only, whatever the product targets. Much of the build's time goes to compiling once for each architecture.
set(CMAKE_CUDA_ARCHITECTURES 80-virtual)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)

function(add_selftest_program name)
  set(sources ${ARGN})
  if(BERT_UNITY_BUILD AND ARGC GREATER 2)
    # nvcc reads GoogleTest once for each file and architecture. CMake joins CUDA files itself only from 3.31 on.
    list(TRANSFORM sources REPLACE "(.+)" "#include \"selftest/\\1\"\n")
    list(JOIN sources "" includes)
    set(sources ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
    file(CONFIGURE OUTPUT ${sources} CONTENT "${includes}")
  endif()
  add_executable(${name} ${sources})
  target_compile_features(${name} PRIVATE cxx_std_20 cuda_std_17)
  target_include_directories(${name} PRIVATE ..)
  target_link_libraries(${name} PRIVATE CUDA::cudart GTest::gtest GTest::gtest_main)
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-O0;-Wall;-Wextra;-Werror>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--no-compress;-lineinfo;-Xcompiler=-O0,-Wall,-Wextra,-Werror>")
  add_dependencies(${name} gpusim)
endfunction()

add_selftest_program(gpusim_instruction_test integer_test.cu float_test.cu execution_test.cu)
set_target_properties(gpusim_instruction_test PROPERTIES CUDA_ARCHITECTURES "75-virtual;80-virtual;90-virtual")
add_selftest_program(gpusim_tensor_core_test tensor_core_test.cu)
set_target_properties(gpusim_tensor_core_test PROPERTIES CUDA_ARCHITECTURES "80;90")  # with SASS to step over
add_selftest_program(gpusim_checks_test planted_bugs_test.cu runtime_test.cu)
add_selftest_program(gpusim_cublaslt_test cublaslt_test.cpp)
target_link_libraries(gpusim_cublaslt_test PRIVATE CUDA::cublasLt)
add_selftest_program(gpusim_nccl_test nccl_test.cpp)
target_link_libraries(gpusim_nccl_test PRIVATE MPI::MPI_CXX NCCL)
target_compile_definitions(gpusim_nccl_test PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
add_selftest_program(gpusim_list_gpus list_gpus.cpp)
add_selftest_program(gpusim_speed speed.cu)
add_selftest_program(gpusim_known_counts known_counts.cu)
set_target_properties(gpusim_known_counts PROPERTIES CUDA_ARCHITECTURES 80)  # with SASS, for its use of resources
target_link_libraries(gpusim_known_counts PRIVATE CUDA::cublasLt)

set(environment GPUSIM_LIBRARY=$<TARGET_FILE:gpusim> OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1)

# add_selftest(NAME PROGRAM FILTER [RANKS N] [FAULT REGEX] [OPTIONS OPTION...])
function(add_selftest name program filter)
  cmake_parse_arguments(ARG "" "RANKS;FAULT" "OPTIONS" ${ARGN})
  if(ARG_RANKS)
    list(APPEND ARG_OPTIONS --gpus ${ARG_RANKS} ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ARG_RANKS})
  endif()
  add_test(NAME gpusim.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../run ${ARG_OPTIONS}
    $<TARGET_FILE:gpusim_${program}_test> --gtest_filter=${filter})
  set_tests_properties(gpusim.${name} PROPERTIES ENVIRONMENT "${environment}" LABELS gpusim TIMEOUT 120
    ENVIRONMENT_MODIFICATION CUDA_VISIBLE_DEVICES=unset: FAIL_REGULAR_EXPRESSION "Running 0 tests")
  if(ARG_FAULT)
    set_tests_properties(gpusim.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${ARG_FAULT}")
  endif()
endfunction()

foreach(card sm_75 sm_80 sm_90)
  add_selftest(instructions.${card} instruction "Instruction.*:Execution.*" OPTIONS --card ${card})
endforeach()
foreach(card sm_80 sm_90)
  add_selftest(tensor_cores.${card} tensor_core "*" OPTIONS --card ${card})
endforeach()
add_selftest(no_kernel_image instruction "CardOlderThanThePtx.*" OPTIONS --card sm_70)
add_selftest(planted_bugs checks "PlantedBug.*")
add_selftest(runtime checks "Runtime.*" OPTIONS --gpus 2)
foreach(order compute-first communication-first)
  add_selftest(streams.${order} checks "Streams.*" OPTIONS --order ${order})
  add_selftest(nccl.${order} nccl "Nccl.*:NcclStart.*" RANKS 3 OPTIONS --order ${order})
endforeach()

add_selftest(cublaslt cublaslt "CublasLt.*")
add_selftest(cublaslt.sm_75 cublaslt "CublasLtOnTuring.*" OPTIONS --card sm_75)
add_selftest(cublaslt.refusals cublaslt "InjectedRefusals.*" OPTIONS --inject refuse-bias --inject invalid-heuristic)
add_selftest(cublaslt.plants cublaslt "Planted.*" OPTIONS --plant wrong@algorithm=1 --plant unrepeatable@algorithm=2
  --plant refused@algorithm=3 --plant wrong:rank=1@algorithm=4 --plant 100us@matmul --plant 1.5x@algorithm=4)
add_selftest(cublaslt.infinity cublaslt "InjectedInfinity.*"
  OPTIONS --inject matmul-inf:at=2 --inject matmul-inf:from=5:rank=0 --inject matmul-inf:at=3:rank=1)

add_selftest(nccl.error nccl NcclInjected.Error RANKS 2 OPTIONS --inject nccl-error:from=2:rank=1)
add_selftest(nccl.hang nccl NcclInjected.Hang RANKS 2 OPTIONS --inject nccl-hang:from=2:rank=1)
add_selftest(nccl.counts nccl NcclFault.Counts RANKS 2 FAULT "NCCL calls differ between ranks")
add_selftest(nccl.overlap nccl NcclFault.Overlap RANKS 2 FAULT "ncclAllGather: the buffers overlap")
add_selftest(nccl.unwritten nccl NcclFault.Unwritten RANKS 2 FAULT "ncclAllReduce reads unwritten")
add_selftest(nccl.bounds nccl NcclFault.Bounds RANKS 2 FAULT "send buffer is out of bounds")

add_test(NAME gpusim.run COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_test.sh $<TARGET_FILE:gpusim_list_gpus>)
set_tests_properties(gpusim.run PROPERTIES ENVIRONMENT "${environment}" LABELS gpusim)

if(CUTLASS_INCLUDE_DIR)
  add_selftest_program(gpusim_fragments_test fragments_test.cpp)
  # CUDA 13 keeps the C++ standard library that CuTe uses in a folder of its own.
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_folders)
  target_include_directories(gpusim_fragments_test SYSTEM PRIVATE ${CUTLASS_INCLUDE_DIR} ${cccl_folders})
  add_selftest(fragments fragments "*")
else()
  add_test(NAME gpusim.fragments COMMAND ${CMAKE_COMMAND} -E echo "skipped: CUTLASS_INCLUDE_DIR is not set")
  set_tests_properties(gpusim.fragments PROPERTIES SKIP_REGULAR_EXPRESSION skipped LABELS gpusim)
endif()
