# One library for each folder. Dependencies run one way, from the last of these to the first.
#
# Most of a file's compile time goes to the same few templates of fmt, JSON and the standard library, so each library
# is compiled as one unit. Names in anonymous namespaces must therefore differ within a folder.
set(CMAKE_UNITY_BUILD ${BERT_UNITY_BUILD})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

bert_library(bert_core FOLDER core
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE ICU::i18n ICU::uc spdlog::spdlog xxHash)

bert_library(bert_backend
  SOURCES backend/cards.cpp backend/cpu_backend.cpp backend/gpu_traits.cpp backend/host_copy.cpp backend/op_limits.cpp
          backend/op_runner.cpp
  PUBLIC bert_kernels_cpu)
if(BERT_HAS_CUDA)
  target_sources(bert_backend PRIVATE backend/cuda_backend.cpp backend/cuda_transfers.cpp backend/cuda_tuning.cpp
    backend/cudnn_attention.cpp backend/cudnn_probe.cpp)
  target_link_libraries(bert_backend PUBLIC bert_kernels_cuda PRIVATE ${CMAKE_DL_LIBS})  # dl is for NVTX and cuDNN
endif()

file(GLOB arrow_module RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} io/arrow/*.cpp)  # cmake/arrow.cmake builds these
bert_library(bert_io FOLDER io EXCEPT ${arrow_module} PUBLIC bert_core
  PRIVATE BZip2::BZip2 LibLZMA::LibLZMA simdjson::simdjson xxHash yaml-cpp::yaml-cpp ZLIB::ZLIB Zstd ${CMAKE_DL_LIBS})

bert_library(bert_tokenizer FOLDER tokenizer PUBLIC bert_io PRIVATE hwy::hwy ICU::uc Pcre2 simdjson::simdjson Utf8proc yaml-cpp::yaml-cpp)
target_compile_definitions(bert_tokenizer PRIVATE $<TARGET_PROPERTY:bert_kernels_cpu,INTERFACE_COMPILE_DEFINITIONS>)
file(GLOB file_readers CONFIGURE_DEPENDS tokenizer/*_json.cpp tokenizer/*_files.cpp)
set_source_files_properties(${file_readers} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
# Highway compiles these once for each instruction set, by including them again.
set_source_files_properties(
  tokenizer/byte_level_finder.cpp tokenizer/merge_batch.cpp tokenizer/start_filter.cpp tokenizer/word_finder.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

bert_library(bert_dataset FOLDER data PUBLIC bert_tokenizer Threads::Threads PRIVATE HDF5::HDF5)
bert_library(bert_cluster FOLDER cluster PUBLIC bert_core Threads::Threads PRIVATE MPI::MPI_CXX OpenMP::OpenMP_CXX)
bert_library(bert_optim FOLDER optim PUBLIC bert_backend)
bert_library(bert_modeling FOLDER model PUBLIC bert_backend)
# model/family.cpp learns the families from the names of their files.
file(GLOB families CONFIGURE_DEPENDS model/families/*.cpp)
list(TRANSFORM families REPLACE ".*/(.*)\\.cpp" "FAMILY(\\1)")
list(JOIN families " " families)
target_compile_definitions(bert_modeling PRIVATE "BERT_FAMILIES=${families}")

set(with_gpus device/gpus_cuda.cpp device/nccl_communicator.cpp)
bert_library(bert_device FOLDER device EXCEPT device/gpus_absent.cpp ${with_gpus}
  PUBLIC bert_cluster bert_dataset bert_modeling bert_optim
  PRIVATE MPI::MPI_CXX)
# Compiled in every build, so that it cannot rot unseen on machines that have CUDA.
bert_library(bert_without_gpus SOURCES device/gpus_absent.cpp PUBLIC bert_core)
if(BERT_HAS_CUDA)
  target_sources(bert_device PRIVATE ${with_gpus})
  target_link_libraries(bert_device PRIVATE NCCL)
else()
  target_link_libraries(bert_device PUBLIC bert_without_gpus)
endif()

bert_library(bert_config FOLDER config PUBLIC bert_device PRIVATE yaml-cpp::yaml-cpp)
bert_library(bert_train FOLDER train PUBLIC bert_config)
bert_library(bert_checkpoint FOLDER checkpoint PUBLIC bert_train)
# The bar is a library of its own, since bert_data shows it too and must link no back end.
bert_library(bert_progress_bar SOURCES report/progress_bar.cpp PUBLIC bert_cluster)
bert_library(bert_report FOLDER report EXCEPT report/progress_bar.cpp PUBLIC bert_checkpoint bert_progress_bar)
bert_library(bert_job FOLDER job PUBLIC bert_report)
bert_library(bert_corpus FOLDER corpus PUBLIC bert_dataset bert_progress_bar PRIVATE SentencePieceTrainer xxHash)
bert_library(bert_tasks FOLDER tasks PUBLIC bert_job PRIVATE Utf8proc)

set(commit_file ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)
add_custom_target(bert_commit BYPRODUCTS ${commit_file} VERBATIM COMMENT "Noting the commit"
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_file}
          -P ${PROJECT_SOURCE_DIR}/cmake/commit.cmake)
set_source_files_properties(${commit_file} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
bert_library(bert_apps
  SOURCES apps/program.cpp ${commit_file}
  PUBLIC bert_dataset bert_cluster CLI11::CLI11)
add_dependencies(bert_apps bert_commit)
target_compile_definitions(bert_apps PRIVATE BERT_VERSION="${PROJECT_VERSION}")
bert_library(bert_trainer_app SOURCES apps/trainer.cpp PUBLIC bert_apps bert_tasks)

foreach(program bert_doctor bert_finetune bert_model bert_pretrain)
  add_executable(${program} apps/${program}.cpp)
  target_link_libraries(${program} PRIVATE bert_trainer_app)
endforeach()
# It never uses a GPU, and loading NVIDIA's libraries takes as long as encoding 20 MB.
add_executable(bert_data apps/bert_data.cpp)
target_link_libraries(bert_data PRIVATE bert_apps bert_corpus bert_without_gpus)
if(TARGET bert_arrow)
  add_dependencies(bert_data bert_arrow)
  add_dependencies(bert_finetune bert_arrow)
endif()

# No step's time is spent in these, and their JSON and option parsing compiles in half the time.
foreach(target ${BERT_PROGRAMS} bert_apps bert_checkpoint bert_cluster bert_config bert_core bert_device bert_job
               bert_report bert_tasks bert_train bert_trainer_app)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
