find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
bert_find_library(RapidCheck rapidcheck.h rapidcheck)

bert_library(bert_test_support
  SOURCES reference/reference_backend.cpp support/devices.cpp support/rig.cpp
  PUBLIC bert_backend GTest::gtest
  PRIVATE hwy::hwy)

add_executable(unit_tests
  data/reading_test.cpp data/shard_paths_test.cpp data/step_plan_test.cpp dist/dist_test.cpp kernels/dropout_test.cpp
  kernels/ops_test.cpp model/model_test.cpp model/safetensors_test.cpp optim/optimizer_test.cpp optim/schedule_test.cpp
  train/config_test.cpp)
target_link_libraries(unit_tests PRIVATE bert_train bert_test_support GTest::gmock GTest::gtest_main RapidCheck)
target_compile_definitions(unit_tests PRIVATE BERT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Test bodies are not hot, and they compile in half the time.
target_compile_options(unit_tests PRIVATE -O1)
add_test(NAME unit_tests COMMAND unit_tests --gtest_brief=1)
set_tests_properties(unit_tests PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")

add_executable(loader_bench bench/loader_bench.cpp)
target_link_libraries(loader_bench PRIVATE bert_dataset benchmark::benchmark)
set_target_properties(unit_tests loader_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
