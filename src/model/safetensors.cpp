#include "model/safetensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "core/errors.h"
#include "core/float16.h"
#include "core/json.h"
#include "core/progress.h"

namespace bert {
namespace {

static_assert(std::endian::native == std::endian::little);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

bool all_finite(std::span<const float> values) {
  // Without an early exit the loop vectorises.
  uint32_t not_finite = 0;
  for (const float value : values) not_finite |= (std::bit_cast<uint32_t>(value) & 0x7F800000U) == 0x7F800000U ? 1 : 0;
  return not_finite == 0;
}

[[noreturn]] void damaged(const Path& path, const std::string& reason) {
  reject("{} is not a whole safetensors file: {}. Copy or download it again (with git, run `git lfs pull`)",
         path.string(), reason);
}

bool is_list_of_sizes(const nlohmann::json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), [](const nlohmann::json& item) {
           return item.is_number_unsigned() && item.get<uint64_t>() < uint64_t{1} << 62;
         });
}

StoredTensor describe(const std::shared_ptr<const InputFile>& file, const std::string& name,
                      const nlohmann::json& entry, int64_t data_start) {
  const auto field = [&](const char* key) { return entry.contains(key) ? entry[key] : nlohmann::json(); };
  const nlohmann::json offsets = field("data_offsets");
  if (!field("dtype").is_string() || !is_list_of_sizes(field("shape")) || !is_list_of_sizes(offsets) ||
      offsets.size() != 2 || offsets[0] > offsets[1]) {
    damaged(file->path(), fmt::format("the entry for {} is malformed", name));
  }
  const int64_t begin = offsets[0];
  const int64_t end = offsets[1];
  if (end > file->size() - data_start) damaged(file->path(), fmt::format("it ends before {} does", name));
  return {file, name, field("dtype"), field("shape").get<std::vector<int64_t>>(), data_start + begin, end - begin};
}

template <class Stored, class Widen>
std::vector<float> read_as(const StoredTensor& tensor, int64_t count, Widen widen) {
  double declared = sizeof(Stored);  // in floating point, which a hostile shape cannot overflow
  for (const int64_t extent : tensor.shape) declared *= static_cast<double>(extent);
  const int64_t wanted = count * int64_t{sizeof(Stored)};
  if (declared != static_cast<double>(tensor.bytes) || wanted > tensor.bytes) {
    damaged(tensor.file->path(),
            fmt::format("{} has {} bytes, which its shape contradicts", tensor.name, tensor.bytes));
  }
  std::vector<Stored> stored(count);
  tensor.file->read(tensor.offset, stored.data(), wanted);
  if constexpr (std::is_same_v<Stored, float>) {
    return stored;
  } else {
    std::vector<float> values(count);
    std::ranges::transform(stored, values.begin(), widen);
    return values;
  }
}

std::vector<float> read_any(const StoredTensor& tensor, int64_t count) {
  if (tensor.dtype == "F32") return read_as<float>(tensor, count, nullptr);
  if (tensor.dtype == "F16") return read_as<uint16_t>(tensor, count, from_float16);
  if (tensor.dtype == "BF16") return read_as<uint16_t>(tensor, count, from_bfloat16);
  if (tensor.dtype == "F64") return read_as<double>(tensor, count, [](double x) { return static_cast<float>(x); });
  reject("{}: {} has type {}. Use weights that are not quantised: F32, F16, BF16 or F64", tensor.file->path().string(),
         tensor.name, tensor.dtype);
}

int64_t element_count(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// For tensors that have a name and a shape, and whose values will follow in this order.
void write_safetensors_header(OutputFile& file, const auto& tensors, DType dtype) {
  const char* dtype_name = dtype == DType::f32 ? "F32" : dtype == DType::bf16 ? "BF16" : "F16";
  nlohmann::json header = {{"__metadata__", {{"format", "pt"}}}};
  int64_t end = 0;
  for (const auto& tensor : tensors) {
    const int64_t begin = std::exchange(end, end + element_count(tensor.shape) * size_of(dtype));
    header[tensor.name] = {{"dtype", dtype_name}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');  // readers that map the file need aligned tensors
  const uint64_t header_bytes = text.size();
  file.write(&header_bytes, 8);
  file.write(text);
}

std::vector<uint16_t> in_16_bits(const StoredTensor& tensor, const std::vector<float>& values, DType dtype) {
  const bool is_half = dtype == DType::f16;
  const uint16_t infinity = is_half ? 0x7C00 : 0x7F80;
  std::vector<uint16_t> narrowed(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    narrowed[i] = is_half ? to_float16(values[i]) : to_bfloat16(values[i]);
    if ((narrowed[i] & infinity) != infinity) continue;
    reject("{}: {} holds {}, which is too large for {}", tensor.file->path().string(), tensor.name, values[i],
           is_half ? "fp16. Use bf16 or fp32" : "bf16. Use fp32");
  }
  return narrowed;
}

}  // namespace

std::vector<float> StoredTensor::read(int64_t count) const {
  std::vector<float> values = read_any(*this, count);
  if (!all_finite(values)) {
    reject("{}: {} holds a NaN or infinity. Start from an earlier checkpoint", file->path().string(), name);
  }
  return values;
}

std::vector<StoredTensor> open_safetensors(const Path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  uint64_t header_bytes = 0;
  if (file->size() < 8) damaged(path, "it has no header");
  file->read(0, &header_bytes, 8);
  if (header_bytes > std::min<uint64_t>(kMaxHeaderBytes, file->size() - 8)) damaged(path, "its header does not fit");
  std::string text(header_bytes, '\0');
  file->read(8, text.data(), std::ssize(text));
  const nlohmann::json header = parse_json_object(text, path);
  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors.push_back(describe(file, name, entry, 8 + std::ssize(text)));
  }
  return tensors;
}

std::string save_safetensors(const Path& path, Backend* device, const std::vector<TensorToSave>& tensors) {
  OutputFile file(path, OutputFile::Mode::bulk);
  write_safetensors_header(file, tensors, DType::f32);
  std::vector<float> buffer(device != nullptr ? 1 << 20 : 1 << 16);  // the host's pieces stay in cache for three reads
  for (const TensorToSave& tensor : tensors) {
    for (int64_t first = 0; first < tensor.values.size(); first += std::ssize(buffer)) {
      const Tensor piece = tensor.values.view(first, std::min(std::ssize(buffer), tensor.values.size() - first), 1);
      if (device != nullptr) device->download(buffer.data(), piece);
      const float* values = device != nullptr ? buffer.data() : piece.as<float>();
      if (!all_finite({values, static_cast<size_t>(piece.size())})) {
        throw Error(ExitStatus::diverged,
                    fmt::format("{} is not finite, so it was not saved. Lower learning_rate", tensor.name));
      }
      file.write(values, piece.bytes());
      progress::tick();
    }
  }
  return file.finish();
}

void convert_safetensors(const Path& path, const std::vector<StoredTensor>& tensors, DType dtype) {
  OutputFile file(path, OutputFile::Mode::bulk);
  write_safetensors_header(file, tensors, dtype);
  for (const StoredTensor& tensor : tensors) {
    const std::vector<float> values = tensor.read(element_count(tensor.shape));
    if (dtype == DType::f32) {
      file.write(values.data(), values.size() * sizeof(float));
    } else {
      file.write(in_16_bits(tensor, values, dtype).data(), values.size() * sizeof(uint16_t));
    }
    progress::tick();
  }
  file.finish();
}

}  // namespace bert
