# Attention's tests on the V100's tensor-core instructions. scripts/test_v100.sh runs them in a real build for sm_70.
add_executable(volta_tests kernels/attention_test.cpp)
target_link_libraries(volta_tests PRIVATE bert_test_support GTest::gmock GTest::gtest_main)
target_compile_options(volta_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
set_target_properties(volta_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

set(volta_card sm_70)
if(NOT 70 IN_LIST CMAKE_CUDA_ARCHITECTURES)
  # CUDA 13 has no sm_70, but its instructions are legal on sm_75. The linker takes these in place of the library's.
  set(volta_card sm_75)
  target_sources(volta_tests PRIVATE ${PROJECT_SOURCE_DIR}/kernels/cuda/attention_one_kernel.cu
    ${PROJECT_SOURCE_DIR}/kernels/cuda/attention_flash_backward.cu
    ${PROJECT_SOURCE_DIR}/kernels/cuda/attention_flash_forward.cu)
  target_compile_definitions(volta_tests PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:BERT_TENSOR_CORE_GENERATION=70>)
  set_target_properties(volta_tests PROPERTIES CUDA_ARCHITECTURES 75-virtual)
endif()

add_test(NAME simulated.volta COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/gpusim/run --card ${volta_card}
  $<TARGET_FILE:volta_tests> --gtest_brief=1 --gtest_filter=*/cuda_fp16)
set_tests_properties(simulated.volta PROPERTIES ENVIRONMENT GPUSIM_LIBRARY=$<TARGET_FILE:gpusim>
  ENVIRONMENT_MODIFICATION CUDA_VISIBLE_DEVICES=unset: FAIL_REGULAR_EXPRESSION " 0 tests;SKIPPED")
