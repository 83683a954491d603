// A safetensors file's header, and the tensors that it then claims to hold.
#include "model/safetensors.h"

#include "tests/fuzz/fuzzing.h"

namespace bert::fuzzing {

void try_input(std::string_view input) {
  // The header ends at the first zero byte. A length that is left to chance would nearly never fit.
  const bool states_length = take_byte(input) % 8 != 0;
  const uint64_t length = std::min(input.find('\0'), input.size());
  const std::string prefix(reinterpret_cast<const char*>(&length), states_length ? sizeof(length) : 0);
  for (const StoredTensor& tensor : open_safetensors(write_file("model.safetensors", prefix + std::string(input)))) {
    require(tensor.offset >= 0 && tensor.bytes >= 0 && tensor.offset + tensor.bytes <= tensor.file->size());
    require(std::ssize(tensor.read(tensor.bytes / 8)) == tensor.bytes / 8);
  }
}

}  // namespace bert::fuzzing
