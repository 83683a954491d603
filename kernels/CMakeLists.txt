bert_library(bert_kernels_cpu
  FOLDER cpu
  PUBLIC bert_core OpenMP::OpenMP_CXX
  PRIVATE hwy::hwy oneDNN)
# SVE's vectors cannot be held in arrays, which the attention tiles need. The others add build time and no speed.
target_compile_definitions(bert_kernels_cpu PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# A fused multiply-add rounds differently, and replicas on different processors must not drift.
set_source_files_properties(cpu/update.cpp PROPERTIES COMPILE_OPTIONS "-ffp-contract=off")

if(BERT_HAS_CUDA)
  bert_library(bert_kernels_cuda
    SOURCES cuda/add_norm.cu cuda/attention.cu cuda/attention_flash_backward.cu cuda/attention_flash_forward.cu
            cuda/attention_one_kernel.cu
            cuda/classify.cu cuda/column_sums.cu cuda/drop.cu cuda/gate.cu cuda/mean_rows.cu cuda/residual_norm.cu
            cuda/cudnn_staging.cu cuda/embed.cu cuda/exact_sum.cu cuda/gather_rows.cu cuda/linear.cu cuda/matmul.cpp
            cuda/convert.cu cuda/cublaslt.cpp cuda/portable_product.cu cuda/runtime.cpp cuda/scratch.cpp
            cuda/second_stream.cpp cuda/task_heads.cu cuda/trials.cu cuda/update.cu
    PUBLIC bert_core CUDA::cudart
    PRIVATE CUDA::cublasLt)
  list(JOIN CMAKE_CUDA_ARCHITECTURES ", " architectures)
  target_compile_definitions(bert_kernels_cuda INTERFACE BERT_CUDA_ARCHITECTURES="${architectures}")
  if(BERT_WARNINGS_AS_ERRORS)
    target_compile_options(bert_kernels_cuda PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>")
  endif()
endif()
