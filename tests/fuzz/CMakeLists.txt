# With BERT_FUZZ, which tests/fuzz/run sets, each target is a program. Other builds only compile them, so that they
# cannot rot unseen.
option(BERT_FUZZ "Link the fuzz targets with libFuzzer" OFF)
foreach(name mds safetensors shard table text vocabulary)
  if(BERT_FUZZ)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp)
    target_compile_options(fuzz_${name} PRIVATE -O0)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE bert_corpus HDF5::HDF5)
endforeach()
if(BERT_FUZZ)
  # Its library would bring in all the kernels.
  target_sources(fuzz_safetensors PRIVATE ${PROJECT_SOURCE_DIR}/src/model/safetensors.cpp)
endif()
