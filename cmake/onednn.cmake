# Finds oneDNN, which multiplies bf16 on the CPU. Debian's CMake package for it demands OpenCL's headers, which we do not use.
set(onednn_root "$ENV{ONEDNN_ROOT}")
if(ONEDNN_ROOT)
  set(onednn_root ${ONEDNN_ROOT})
endif()
if(onednn_root)  # in place of whatever an earlier run found
  unset(oneDNN_INCLUDE_DIR CACHE)
  unset(oneDNN_LIBRARY CACHE)
  find_path(oneDNN_INCLUDE_DIR dnnl.h PATHS ${onednn_root}/include NO_DEFAULT_PATH REQUIRED)
  find_library(oneDNN_LIBRARY dnnl PATHS ${onednn_root}/lib ${onednn_root}/lib64 NO_DEFAULT_PATH REQUIRED)
endif()
bert_find_library(oneDNN dnnl.h dnnl)

file(STRINGS ${oneDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_version.h onednn_major REGEX "define DNNL_VERSION_MAJOR ")
string(REGEX MATCH "[0-9]+" onednn_major "${onednn_major}")
if(onednn_major LESS 3 AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(WARNING "oneDNN is older than version 3, so this build is slow in bf16 on the CPU. "
                  "Run scripts/build.sh, install onednn from conda-forge, or set ONEDNN_ROOT")
endif()

# The wheel lies in the builder's own cache, so the build and an installation get copies of its library.
set(onednn_file ${oneDNN_LIBRARY})
file(GLOB onednn_wheel ${oneDNN_INCLUDE_DIR}/../lib/python*/site-packages/onednn_cpu_gomp-*)
if(onednn_wheel)
  set(onednn_file ${PROJECT_BINARY_DIR}/lib/bert_pretrain/libdnnl.so.${onednn_major})
  configure_file(${oneDNN_LIBRARY} ${onednn_file} COPYONLY)
  set_target_properties(oneDNN PROPERTIES IMPORTED_LOCATION ${onednn_file})
  list(APPEND CMAKE_INSTALL_RPATH "$ORIGIN/../lib/bert_pretrain")
  install(PROGRAMS ${onednn_file} DESTINATION lib/bert_pretrain)
  install(DIRECTORY ${oneDNN_INCLUDE_DIR}/../share/doc/onednn DESTINATION share/bert_pretrain/licenses)
endif()
