# One library per folder. Dependencies run one way, from the last of these to the first.
bert_library(bert_core
  SOURCES core/files.cpp core/json.cpp core/log.cpp core/settings.cpp core/text.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE spdlog::spdlog Utf8proc xxHash)

bert_library(bert_backend
  SOURCES backend/cpu_backend.cpp backend/host_copy.cpp backend/op_runner.cpp
  PUBLIC bert_kernels_cpu)

bert_library(bert_modeling
  SOURCES model/device_batch.cpp model/embeddings.cpp model/encoder_layer.cpp model/model.cpp model/model_config.cpp
          model/parameter_store.cpp model/parameter_table.cpp model/pretrained.cpp model/pretraining_heads.cpp
          model/safetensors.cpp
  PUBLIC bert_backend)

bert_library(bert_optim
  SOURCES optim/optimizer.cpp optim/schedule.cpp
  PUBLIC bert_backend)

bert_library(bert_dist
  SOURCES dist/device.cpp dist/gpu_choice.cpp dist/host.cpp dist/mpi_communicator.cpp dist/threads.cpp dist/world.cpp
  PUBLIC bert_backend
  PRIVATE MPI::MPI_CXX)

# Compiled in every build, so that it cannot rot unseen on machines that have CUDA.
bert_library(bert_without_gpus SOURCES dist/gpus_absent.cpp PUBLIC bert_core)
if(BERT_HAS_CUDA)
  target_sources(bert_backend PRIVATE backend/cuda_backend.cpp backend/cuda_transfers.cpp)
  target_link_libraries(bert_backend PUBLIC bert_kernels_cuda)
  target_sources(bert_dist PRIVATE dist/gpus_cuda.cpp dist/nccl_communicator.cpp)
  target_link_libraries(bert_dist PRIVATE NCCL)
else()
  target_link_libraries(bert_dist PUBLIC bert_without_gpus)
endif()

bert_library(bert_text
  SOURCES text/tokenizer_files.cpp
  PUBLIC bert_core)

bert_library(bert_dataset
  SOURCES data/dataset.cpp data/hdf5_file.cpp data/nvidia_shard.cpp data/packing.cpp data/prefetcher.cpp
          data/sample_order.cpp data/samples.cpp data/shard_paths.cpp data/share_reader.cpp data/step_plan.cpp
  PUBLIC bert_core Threads::Threads
  PRIVATE HDF5::HDF5)

bert_library(bert_train
  SOURCES train/checkpoint.cpp train/checkpoint_folder.cpp train/config.cpp train/config_file.cpp train/phase_loop.cpp
          train/phase_plan.cpp train/pretraining.cpp train/progress_bar.cpp train/recipe.cpp train/reporter.cpp
          train/start_point.cpp train/step_batch.cpp train/stepper.cpp train/tensorboard.cpp
  PUBLIC bert_dataset bert_dist bert_modeling bert_optim bert_text
  PRIVATE yaml-cpp::yaml-cpp)

bert_library(bert_apps
  SOURCES apps/program.cpp
  PUBLIC bert_train CLI11::CLI11)
target_compile_definitions(bert_apps PRIVATE BERT_VERSION="${PROJECT_VERSION}")

add_executable(bert_pretrain apps/bert_pretrain.cpp)
target_link_libraries(bert_pretrain PRIVATE bert_apps)
