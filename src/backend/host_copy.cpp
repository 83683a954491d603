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
  if (tensor.dtype == DType::f16) return download_as<uint16_t>(backend, tensor, from_float16);
  if (tensor.dtype == DType::bf16) return download_as<uint16_t>(backend, tensor, from_bfloat16);
  if (tensor.dtype == DType::f64) return download_as<double>(backend, tensor, std::identity());
  return download_as<float>(backend, tensor, std::identity());
}

void upload(Backend& backend, const Tensor& tensor, const Values& values) {
  if (std::ssize(values) != tensor.size()) fail("{} values for a tensor of {}", values.size(), tensor.size());
  if (tensor.dtype == DType::f16) upload_as<uint16_t>(backend, tensor, values, to_float16);
  if (tensor.dtype == DType::bf16) upload_as<uint16_t>(backend, tensor, values, to_bfloat16);
  if (tensor.dtype == DType::f64) upload_as<double>(backend, tensor, values, std::identity());
  if (tensor.dtype == DType::f32) upload_as<float>(backend, tensor, values, std::identity());
}

}  // namespace bert
