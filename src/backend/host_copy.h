// Moves a tensor of any floating-point type to and from doubles on the host, for checks and tests.
#pragma once

#include <vector>

#include "backend/backend.h"

namespace bert {

using Values = std::vector<double>;

Values download(Backend& backend, const Tensor& tensor);
void upload(Backend& backend, const Tensor& tensor, const Values& values);

}  // namespace bert
