// The safetensors format: a little-endian header length, a JSON header, then the tensors' bytes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "core/files.h"

namespace bert {

struct StoredTensor {
  std::shared_ptr<const InputFile> file;
  std::string name;
  std::string dtype;  // as the header spells it
  std::vector<int64_t> shape;
  int64_t offset = 0;  // in the file
  int64_t bytes = 0;

  // The first `count` values, from any floating-point type. Non-finite values are refused.
  std::vector<float> read(int64_t count) const;
};

// Checks the header against the file's size.
std::vector<StoredTensor> open_safetensors(const Path& path);

struct TensorToSave {
  std::string name;
  std::vector<int64_t> shape;
  Tensor values;  // fp32
};

// Writes and syncs the file, and returns its checksum. A non-finite value ends it with ExitStatus::diverged.
// The values are in `device`'s memory, or in the host's if that is null.
std::string save_safetensors(const Path& path, Backend* device, const std::vector<TensorToSave>& tensors);

// Writes stored tensors again as f32, bf16 or f16, one at a time. A value that the type cannot hold is refused.
void convert_safetensors(const Path& path, const std::vector<StoredTensor>& tensors, DType dtype);

}  // namespace bert
