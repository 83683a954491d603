// What every program shares: flags, --version, and the only top-level catch.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "dist/world.h"

namespace bert {

// Parses the arguments, starts MPI and runs `body` on every rank. Returns the exit status.
int run_program(CLI::App& app, int argc, char** argv, const std::function<void(const World&)>& body);

}  // namespace bert
