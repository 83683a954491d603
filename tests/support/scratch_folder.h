#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "core/errors.h"
#include "core/files.h"

namespace bert::testing {

// An empty folder that lasts as long as this object.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = ::testing::TempDir() + "bert-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) fail("cannot make {}", name);
    path = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  Path write(const std::string& name, std::string_view content = "") const {
    std::filesystem::create_directories((path / name).parent_path());
    OutputFile(path / name).write(content);
    return path / name;
  }

  Path path;
};

// The message of the bad-input error that `work` must throw.
template <class Work>
std::string refusal_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), ExitStatus::bad_input) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "nothing was refused";
  return "";
}

}  // namespace bert::testing
