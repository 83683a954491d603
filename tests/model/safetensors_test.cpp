#include "model/safetensors.h"

#include <gmock/gmock.h>

#include "tests/support/rig.h"
#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string file_with(const std::string& header, const std::string& data) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), 8) + header + data;
}

std::vector<float> read_only_tensor(const std::string& content, int64_t count) {
  const ScratchFolder folder;
  return open_safetensors(folder.write("x.safetensors", content)).at(0).read(count);
}

TEST(Safetensors, ReadsSixteenBitValues) {
  using namespace std::string_literals;
  const auto header = [](const char* dtype) {
    return fmt::format(R"({{"x":{{"dtype":"{}","shape":[3],"data_offsets":[0,6]}}}})", dtype);
  };
  EXPECT_THAT(read_only_tensor(file_with(header("F16"), "\x00\x3C\xFF\xFB\x01\x00"s), 3),
              ElementsAre(1, -65504, 0x1p-24));
  EXPECT_THAT(read_only_tensor(file_with(header("BF16"), "\x80\x3F\x20\xC0\x00\x00"s), 3), ElementsAre(1, -2.5, 0));
}

TEST(Safetensors, RefusesDamagedFiles) {
  const auto entry = [](const char* fields) {
    return file_with(fmt::format("{{\"x\":{{{}}}}}", fields), "\xFF\xFF\xFF\xFF");
  };
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "no header"},
      {"version https://git-lfs", "git lfs pull"},
      {file_with("{\"x\":", ""), "not valid JSON"},
      {entry(R"("dtype":"F32","shape":[2],"data_offsets":[0,8])"), "ends before x"},
      {entry(R"("dtype":"F32","shape":[-1],"data_offsets":[0,4])"), "malformed"},
      {entry(R"("dtype":"F32","shape":[1],"data_offsets":[4,0])"), "malformed"},
      {entry(R"("shape":[1],"data_offsets":[0,4])"), "malformed"},
      {entry(R"("dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,4])"), "contradicts"},
      {entry(R"("dtype":"I8","shape":[4],"data_offsets":[0,4])"), "type I8"},
      {entry(R"("dtype":"F32","shape":[1],"data_offsets":[0,4])"), "NaN"}};
  for (const auto& example : cases) {
    EXPECT_THAT(refusal_of([&] { read_only_tensor(example.first, 1); }), HasSubstr(example.second));
  }
}

TEST(Safetensors, SavesFiniteValuesOnly) {
  const ScratchFolder folder;
  const std::unique_ptr<Backend> backend = open_cpu();
  Rig rig(*backend);
  const Path path = folder.path / "x.safetensors";
  const std::string checksum =
      save_safetensors(path, backend.get(), {{"x", {2}, rig.filled(DType::f32, 1, 2, {3, -4})}});
  EXPECT_EQ(checksum, checksum_of_file(path));
  EXPECT_THAT(open_safetensors(path).at(0).read(2), ElementsAre(3, -4));
  EXPECT_THROW(save_safetensors(path, backend.get(), {{"x", {2}, rig.blank(1, 2)}}), Error);
}

}  // namespace
}  // namespace bert::testing
