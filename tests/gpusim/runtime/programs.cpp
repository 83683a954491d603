// The __cudaRegister entry points, declared in the toolkit's crt/host_runtime.h, and the fat binary's layout are
// internal to CUDA. Check both when the toolkit's major version changes.
#include "runtime/programs.h"

#include <cstring>
#include <map>
#include <string>

#include "instructions/opcodes.h"
#include "machine/memory.h"
#include "machine/report.h"
#include "machine/settings.h"
#include "runtime/entry.h"

namespace gpusim {
namespace {

struct FatBinaryHeader {
  static constexpr uint32_t kMagic = 0xba55ed50;
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t content_bytes;
};

struct FatBinaryWrapper {
  uint32_t magic;
  uint32_t version;
  const FatBinaryHeader* header;
};

struct ImageHeader {
  static constexpr uint16_t kPtx = 1;
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t content_bytes;
  uint32_t compressed_bytes;
  uint32_t unused[2];
  uint32_t generation;
};

// The device code of one source file.
class Program {
 public:
  explicit Program(const FatBinaryWrapper* wrapper) : wrapper_(wrapper) {}

  // Null if no PTX suits the card.
  const Module* module() {
    if (!module_) load();
    return module_ ? &*module_ : nullptr;
  }
  int generation() const { return generation_; }

  uint64_t address_of(const Variable& variable) {
    uint64_t& address = addresses_[{current_device(), variable.name}];
    if (address != 0) return address;
    const size_t size = std::max(variable.size, variable.initializer.size() * variable.type.bytes);
    Allocation* allocation = size != 0 ? allocate(size, current_device(), MemoryKind::kDevice) : nullptr;
    if (allocation == nullptr) fail("cannot place the device variable {}", variable.name);
    address = allocation->address;
    uint8_t* next = allocation->data;
    for (const Operand& item : variable.initializer) {
      const uint64_t bits = item.kind == Operand::kNumber ? literal_bits(item, variable.type) : pointer_to(item);
      std::memcpy(next, &bits, variable.type.bytes);
      next += variable.type.bytes;
    }
    Span(*allocation, 0, size).set_written(true);  // the rest is zero
    return address;
  }

 private:
  uint64_t pointer_to(const Operand& item) {
    const auto target = module_->variables.find(item.text);
    if (target == module_->variables.end()) fail("an initializer that names {} is not simulated", item.text);
    return address_of(target->second) + item.offset;
  }

  // Takes the newest PTX that is not newer than the card.
  void load() {
    const FatBinaryHeader& header = *wrapper_->header;
    if (header.magic != FatBinaryHeader::kMagic) fail("unknown fat binary format");
    const char* next = reinterpret_cast<const char*>(&header) + header.header_bytes;
    std::string_view text;
    bool compressed = false;
    for (const char* end = next + header.content_bytes; next < end;) {
      ImageHeader image;
      std::memcpy(&image, next, sizeof(image));
      const auto generation = static_cast<int>(image.generation);
      if (image.kind == ImageHeader::kPtx && generation <= settings().card.generation && generation > generation_) {
        generation_ = generation;
        text = {next + image.header_bytes, image.content_bytes};
        compressed = image.compressed_bytes != 0;
      }
      next += image.header_bytes + image.content_bytes;
    }
    if (compressed) fail("the program's PTX is compressed: build it with nvcc --no-compress");
    if (!text.empty()) module_ = parse_module(text.substr(0, text.find('\0')));
  }

  const FatBinaryWrapper* wrapper_;
  std::optional<Module> module_;
  int generation_ = 0;
  std::map<std::pair<int, std::string_view>, uint64_t> addresses_;  // by GPU and name
};

struct Registration {
  Program* program;
  std::string_view name;
  std::map<int, LoadedKernel> loaded;  // by GPU
};

std::map<const void*, Registration>& registrations() {
  static auto* const instance = new std::map<const void*, Registration>;
  return *instance;
}

void register_name(void** handle, const void* host_address, const char* name) {
  const std::lock_guard lock(simulator_lock());
  registrations().insert({host_address, {reinterpret_cast<Program*>(handle), name, {}}});
}

}  // namespace

LoadedKernel* find_kernel(const void* host_function, cudaError_t& status) {
  status = cudaErrorInvalidDeviceFunction;
  const auto found = registrations().find(host_function);
  if (found == registrations().end()) return nullptr;
  Program& program = *found->second.program;
  std::map<int, LoadedKernel>& loaded = found->second.loaded;
  if (!loaded.contains(current_device())) {
    const Module* module = program.module();
    if (module == nullptr) status = cudaErrorNoKernelImageForDevice;
    if (module == nullptr || !module->functions.contains(found->second.name)) return nullptr;
    const auto resolve_global = [&](const Variable& variable) { return program.address_of(variable); };
    Kernel kernel = Decoder(*module, module->functions.at(found->second.name), all_opcodes(), resolve_global).decode();
    const size_t max_dynamic_shared = kDefaultSharedLimit - kernel.static_shared_bytes;
    loaded[current_device()] = {std::move(kernel), program.generation(), max_dynamic_shared};
  }
  return &loaded[current_device()];
}

uint64_t find_variable(const void* host_variable) {
  const auto found = registrations().find(host_variable);
  if (found == registrations().end()) return 0;
  const Module* module = found->second.program->module();
  if (module == nullptr || !module->variables.contains(found->second.name)) return 0;
  return found->second.program->address_of(module->variables.at(found->second.name));
}

}  // namespace gpusim

using namespace gpusim;

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  return reinterpret_cast<void**>(new Program(static_cast<const FatBinaryWrapper*>(wrapper)));
}

void __cudaRegisterFunction(void** handle, const char* host_function, char*, const char* name, int, uint3*, uint3*,
                            dim3*, dim3*, int*) {
  register_name(handle, host_function, name);
}

void __cudaRegisterVar(void** handle, char* host_variable, char*, const char* name, int, size_t, int, int) {
  register_name(handle, host_variable, name);
}

// These have nothing to do, but the real runtime must not be given our handles.
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

}  // extern "C"
