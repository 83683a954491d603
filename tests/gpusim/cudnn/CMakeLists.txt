# The stand-in knows a graph's tensors by the ids in the product's header.
target_sources(gpusim PRIVATE api.cpp attention.cpp real_library.cpp)
target_include_directories(gpusim PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(gpusim SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})

find_library(GPUSIM_DRIVER_STUB cuda PATHS ${CUDAToolkit_LIBRARY_DIR}/stubs ${CUDAToolkit_LIBRARY_ROOT}/lib64/stubs
  NO_DEFAULT_PATH REQUIRED)
set_source_files_properties(real_library.cpp TARGET_DIRECTORY gpusim PROPERTIES
  COMPILE_DEFINITIONS GPUSIM_DRIVER_STUB="${GPUSIM_DRIVER_STUB}")
