# Builds lib/libbert_cudnn.so, which the programs load for `attention: cudnn`. See src/backend/cudnn_graph.h.
set(cudnn_hints ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_LIBRARY_DIR}/..)
find_path(CUDNN_INCLUDE_DIR cudnn_version.h HINTS ${cudnn_hints} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY libcudnn.so.9 HINTS ${cudnn_hints} PATH_SUFFIXES lib lib64)
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS ${CUDNN_FRONTEND_ROOT} $ENV{CUDNN_FRONTEND_ROOT}
  PATH_SUFFIXES include)
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY OR NOT CUDNN_FRONTEND_INCLUDE_DIR OR NOT TARGET CUDA::nvrtc)
  message(FATAL_ERROR "BERT_CUDNN is ON, but cuDNN 9, cudnn-frontend or the toolkit's NVRTC was not found. Run "
    "scripts/build.sh -DBERT_CUDNN=ON, or set CUDNN_ROOT and CUDNN_FRONTEND_ROOT")
endif()

add_library(bert_cudnn MODULE ${PROJECT_SOURCE_DIR}/src/backend/cudnn_graph.cpp)
target_include_directories(bert_cudnn PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_include_directories(bert_cudnn SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR} ${CUDNN_FRONTEND_INCLUDE_DIR})
target_compile_definitions(bert_cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
# It only hands pointers over, and optimising the frontend would take minutes.
target_compile_options(bert_cudnn PRIVATE -O0)
set_target_properties(bert_cudnn PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# The target CUDA::nvrtc would bring in the driver, which a login node lacks.
target_link_libraries(bert_cudnn PRIVATE ${CUDNN_LIBRARY} CUDA::cudart ${CUDA_nvrtc_LIBRARY})
target_link_options(bert_cudnn PRIVATE -Wl,-z,defs)
