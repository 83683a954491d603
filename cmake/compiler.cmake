# Flags for every target. There is no -march: login and compute nodes differ, so vector code is chosen at run time.
find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base directory, checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE_PROGRAM})
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports these falsely inside its own std::string and AVX-512 headers.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict;-Wno-maybe-uninitialized>")
endif()
if(BERT_WARNINGS_AS_ERRORS)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>")
endif()

# bert_library(NAME [FOLDER folder [EXCEPT files]] [SOURCES files] [PUBLIC libraries] [PRIVATE libraries])
# A static library of every .cpp file under the folder, so that a new file needs no line here.
function(bert_library name)
  cmake_parse_arguments(ARG "" "FOLDER" "EXCEPT;SOURCES;PUBLIC;PRIVATE" ${ARGN})
  set(found "")
  if(ARG_FOLDER)
    file(GLOB_RECURSE found RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${ARG_FOLDER}/*.cpp)
    list(REMOVE_ITEM found ${ARG_EXCEPT})
  endif()
  add_library(${name} STATIC ${found} ${ARG_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()
