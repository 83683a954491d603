find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
bert_find_library(RapidCheck rapidcheck.h rapidcheck)

bert_library(bert_test_support
  SOURCES reference/reference_backend.cpp support/devices.cpp support/rig.cpp
  PUBLIC bert_device GTest::gtest
  PRIVATE hwy::hwy)

# add_test_program(NAME FOLDER...): the folders' *_test.cpp files, with each folder compiled as one unit.
function(add_test_program name)
  add_executable(${name})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${BERT_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  foreach(folder ${ARGN})
    file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${folder}/*_test.cpp)
    if(NOT BERT_HAS_CUDA)
      list(REMOVE_ITEM files backend/cuda_backend_test.cpp backend/lent_backend_test.cpp)
    endif()
    set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${folder})
    target_sources(${name} PRIVATE ${files})
  endforeach()
endfunction()

add_test_program(unit_tests backend cluster config core device job kernels model optim report tasks train)
target_link_libraries(unit_tests PRIVATE bert_tasks bert_test_support GTest::gmock GTest::gtest_main RapidCheck)
target_compile_definitions(unit_tests PRIVATE BERT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Test bodies are not hot, and they compile in half the time.
target_compile_options(unit_tests PRIVATE -O1)
add_test(NAME unit_tests COMMAND unit_tests --gtest_brief=1)
set_tests_properties(unit_tests PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
foreach(instructions AVX512_CORE AVX2 AVX)
  add_test(NAME products.${instructions} COMMAND unit_tests --gtest_brief=1 --gtest_filter=CpuProduct.*)
  set_tests_properties(products.${instructions} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${instructions})
endforeach()

add_test_program(text_tests corpus data io tokenizer)
target_link_libraries(text_tests PRIVATE bert_corpus GTest::gmock GTest::gtest_main hwy::hwy RapidCheck)
target_compile_definitions(text_tests PRIVATE BERT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(text_tests PRIVATE -O0)
add_test(NAME text_tests COMMAND text_tests --gtest_brief=1)
set_tests_properties(text_tests PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
add_subdirectory(fuzz)

add_library(faults MODULE support/faults.cpp)
target_include_directories(faults SYSTEM PRIVATE ${MPI_CXX_INCLUDE_DIRS})
target_compile_definitions(faults PRIVATE ${MPI_CXX_COMPILE_DEFINITIONS})
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})

if(BERT_HAS_CUDA)
  add_library(nvtx_recorder MODULE support/nvtx_recorder.cpp)
  target_include_directories(nvtx_recorder SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

  add_subdirectory(bench)
  add_subdirectory(gpusim)
  if(BERT_CUDNN)
    add_subdirectory(gpusim/cudnn)
  endif()

  add_executable(profile_workload profile/workload.cpp)
  target_link_libraries(profile_workload PRIVATE bert_dataset bert_modeling bert_optim)
  add_executable(modelled_work profile/modelled_work.cpp)
  target_link_libraries(modelled_work PRIVATE bert_job)
  set_target_properties(profile_workload modelled_work PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

  # The same program's GPU cases, on a simulated card. The double's complaints fail it, or a fallback would hide them.
  function(add_simulated_test name filter)
    add_test(NAME simulated.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/gpusim/run ${ARGN}
      $<TARGET_FILE:unit_tests> --gtest_brief=1 --gtest_filter=${filter})
    set_tests_properties(simulated.${name} PROPERTIES ENVIRONMENT GPUSIM_LIBRARY=$<TARGET_FILE:gpusim>
      ENVIRONMENT_MODIFICATION CUDA_VISIBLE_DEVICES=unset: FAIL_REGULAR_EXPRESSION " 0 tests;SKIPPED;cublasLtMatmul:;cuBLASLt:")
  endfunction()
  foreach(card sm_75 sm_80 sm_90)
    add_simulated_test(${card} "*cuda*:Cuda*" --card ${card})
  endforeach()
  add_simulated_test(communication_first "Cuda*" --order communication-first)
  add_simulated_test(refused_epilogue "*Linear/cuda*" --inject refuse-bias --inject invalid-heuristic)
  add_simulated_test(refused_products "*Linear/cuda*" --inject refuse-all)
  include(kernels/volta.cmake)
  # These start first, so that the short tests fill the end. scripts/test.sh --quick leaves them out.
  set_tests_properties(simulated.sm_75 simulated.sm_80 simulated.sm_90 simulated.volta PROPERTIES COST 100 LABELS slow)
endif()

add_executable(fma_peak bench/fma_peak.cpp)
target_link_libraries(fma_peak PRIVATE bert_kernels_cpu hwy::hwy)
add_executable(onednn_products bench/onednn_products.cpp)
target_link_libraries(onednn_products PRIVATE bert_core oneDNN OpenMP::OpenMP_CXX)
add_executable(cpu_loops bench/cpu_loops.cpp)
target_link_libraries(cpu_loops PRIVATE bert_trainer_app)
target_compile_options(cpu_loops PRIVATE -O1)
foreach(program encoder_bench loader_bench)
  add_executable(${program} bench/${program}.cpp)
  target_link_libraries(${program} PRIVATE bert_corpus benchmark::benchmark)
endforeach()
target_link_libraries(loader_bench PRIVATE bert_train)
set_target_properties(unit_tests text_tests cpu_loops encoder_bench fma_peak loader_bench onednn_products
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
