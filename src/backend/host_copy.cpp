#include "backend/host_copy.h"

#include <algorithm>
#include <functional>

#include "core/errors.h"
#include "core/float16.h"

namespace bert {
namespace {

template <class Stored, class Widen>
Values download_as(Backend& backend, const Tensor& tensor, Widen widen) {
  std::vector<Stored> stored(tensor.size());
  backend.download(stored.data(), tensor);
  Values values(stored.size());
  std::ranges::transform(stored, values.begin(), widen);
  return values;
}

template <class Stored, class Narrow>
void upload_as(Backend& backend, const Tensor& tensor, const Values& values, Narrow narrow) {
  std::vector<Stored> stored(values.size());
  std::ranges::transform(values, stored.begin(), narrow);
  backend.upload(tensor, stored.data());
}

}  // namespace

Values download(Backend& backend, const Tensor& tensor) {
  switch (tensor.dtype) {
    case DType::f16:
      return download_as<uint16_t>(backend, tensor, from_float16);
    case DType::bf16:
      return download_as<uint16_t>(backend, tensor, from_bfloat16);
    case DType::f32:
      return download_as<float>(backend, tensor, std::identity());
    case DType::f64:
      return download_as<double>(backend, tensor, std::identity());
    case DType::i32:
    case DType::u64:
    case DType::u8:
      break;
  }
  fail("a tensor of integers cannot be read as floating-point values");
}

void upload(Backend& backend, const Tensor& tensor, const Values& values) {
  if (std::ssize(values) != tensor.size()) fail("{} values for a tensor of {}", values.size(), tensor.size());
  switch (tensor.dtype) {
    case DType::f16:
      return upload_as<uint16_t>(backend, tensor, values, to_float16);
    case DType::bf16:
      return upload_as<uint16_t>(backend, tensor, values, to_bfloat16);
    case DType::f32:
      return upload_as<float>(backend, tensor, values, std::identity());
    case DType::f64:
      return upload_as<double>(backend, tensor, values, std::identity());
    case DType::i32:
    case DType::u64:
    case DType::u8:
      break;
  }
  fail("a tensor of integers cannot be written from floating-point values");
}

}  // namespace bert
