# The programs behind scripts/gpu_check.sh.
add_executable(gpu_bench gpu_bench.cpp kernel_times.cpp product_choices.cpp)
target_link_libraries(gpu_bench PRIVATE bert_dataset bert_modeling bert_optim CUDA::cublasLt)

add_executable(make_shard make_shard.cpp)
target_link_libraries(make_shard PRIVATE bert_dataset)

foreach(program gpu_bench make_shard)
  # The GPU does the work that is timed.
  target_compile_options(${program} PRIVATE -O1)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
