target_sources(gpusim_core PRIVATE attention.cpp)
target_sources(gpusim PRIVATE api.cpp real_library.cpp)
# The stand-in knows a graph's tensors by the ids in the product's header.
target_include_directories(gpusim_core PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(gpusim_core SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR})

find_library(GPUSIM_DRIVER_STUB cuda PATHS ${CUDAToolkit_LIBRARY_DIR}/stubs ${CUDAToolkit_LIBRARY_ROOT}/lib64/stubs
  NO_DEFAULT_PATH REQUIRED)
target_compile_definitions(gpusim PRIVATE GPUSIM_DRIVER_STUB="${GPUSIM_DRIVER_STUB}")
