#include "device/gpus.h"

namespace bert {

std::string gpu_library_versions() { return "CUDA: not in this program\nNCCL: not in this program"; }

void find_gpus(GpuReport& report) {
  report.problem = "this build has no CUDA back end. Put nvcc on PATH and run scripts/build.sh";
}

std::unique_ptr<Backend> open_lone_gpu(int /*index*/, Precision /*precision*/) {
  fail("a GPU was chosen in a build without CUDA");
}

Device open_gpu(const World& /*world*/, const GpuChoice& /*choice*/, const DeviceRequest& /*request*/,
                const AttentionShape& /*attention*/) {
  fail("a GPU was chosen in a build without CUDA");
}

}  // namespace bert
