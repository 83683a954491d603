#include "engine/kernel.h"

#include <cxxabi.h>

#include <cstdlib>

#include "machine/report.h"

namespace gpusim {

std::string kernel_name(const Kernel& kernel) {
  std::string name(kernel.function->name);
  if (char* readable = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)) {
    if (name.starts_with("_Z")) name = readable;
    std::free(readable);
  }
  return name;
}

std::string describe_origin(const Kernel& kernel, const Origin& origin) {
  std::string text = fmt::format("PTX line {}: {}", origin.line, origin.text);
  const auto file = kernel.module->source_files.find(origin.source_file);
  if (file != kernel.module->source_files.end()) text += fmt::format(" ({}:{})", file->second, origin.source_line);
  return text;
}

}  // namespace gpusim
