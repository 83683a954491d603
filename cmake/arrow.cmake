# Builds lib/libbert_arrow.so, which the programs load for Parquet and Arrow files. See src/io/arrow/arrow_module.h.
set(BERT_ARROW AUTO CACHE STRING "Read Parquet and Arrow files: AUTO (if Apache Arrow is found), ON or OFF")
if(NOT BERT_ARROW)
  return()
endif()

# pyarrow's wheel has the headers and libraries, but no CMake files and no names without a version.
set(arrow_hints ${ARROW_ROOT} $ENV{ARROW_ROOT})
find_path(ARROW_INCLUDE_DIR parquet/arrow/reader.h HINTS ${arrow_hints} PATH_SUFFIXES include)
if(ARROW_INCLUDE_DIR)
  file(STRINGS ${ARROW_INCLUDE_DIR}/arrow/util/config.h arrow_version REGEX "define ARROW_SO_VERSION ")
  string(REGEX MATCH "[0-9]+" arrow_version "${arrow_version}")
  get_filename_component(arrow_root ${ARROW_INCLUDE_DIR} DIRECTORY)
  find_library(ARROW_LIBRARY libarrow.so.${arrow_version} HINTS ${arrow_root} PATH_SUFFIXES lib lib64)
  find_library(PARQUET_LIBRARY libparquet.so.${arrow_version} HINTS ${arrow_root} PATH_SUFFIXES lib lib64)
endif()
if(NOT ARROW_LIBRARY OR NOT PARQUET_LIBRARY OR arrow_version LESS 2100)
  set(remedy "Run scripts/build.sh, install libarrow and libparquet from conda-forge, or set ARROW_ROOT")
  if(NOT BERT_ARROW STREQUAL "AUTO")
    message(FATAL_ERROR "BERT_ARROW is ON, but Apache Arrow 21 or later was not found. ${remedy}")
  endif()
  message(WARNING "Apache Arrow 21 or later was not found, so this build reads no Parquet or Arrow files. ${remedy}")
  foreach(name ARROW_INCLUDE_DIR ARROW_LIBRARY PARQUET_LIBRARY)
    unset(${name} CACHE)  # so that the next run looks again
  endforeach()
  return()
endif()

file(GLOB arrow_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/io/arrow/*.cpp)
add_library(bert_arrow MODULE ${arrow_sources})
target_include_directories(bert_arrow PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(bert_arrow SYSTEM PRIVATE ${ARROW_INCLUDE_DIR})
target_compile_options(bert_arrow PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(bert_arrow PRIVATE ${PARQUET_LIBRARY} ${ARROW_LIBRARY} nlohmann_json::nlohmann_json)
target_link_options(bert_arrow PRIVATE -Wl,-z,defs)
set_target_properties(bert_arrow PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD ${BERT_UNITY_BUILD})
install(TARGETS bert_arrow DESTINATION lib)  # the programs look in ../lib

# The wheel lies in the builder's own cache, so an installation gets copies of its two libraries.
if(EXISTS ${arrow_root}/__init__.py)
  set_target_properties(bert_arrow PROPERTIES INSTALL_RPATH "$ORIGIN/bert_pretrain" INSTALL_RPATH_USE_LINK_PATH OFF)
  install(FILES ${ARROW_LIBRARY} ${PARQUET_LIBRARY} DESTINATION lib/bert_pretrain)
  file(GLOB arrow_licences ${arrow_root}-*.dist-info/licenses/*)
  install(FILES ${arrow_licences} DESTINATION share/bert_pretrain/licenses/apache-arrow)
endif()
