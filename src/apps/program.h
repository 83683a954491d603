// What every program shares: flags, --version, the launch guards, and the only top-level catch.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "cluster/watchdog.h"
#include "cluster/world.h"

namespace bert {

// What must be known before MPI starts, since that may already hang.
struct JobSetup {
  double timeout_seconds = 600;
  Path shared_folder;           // for the watchdog's notes; may be empty
  bool needs_mpi_alone = true;  // if not, a lone process spares itself the third of a second that MPI takes to start
  bool prints_result = true;    // if not, standard output has only the log, and the work goes on without it
};

// A group of options for login nodes. With any of them the program is one process, and never starts MPI.
constexpr const char* kWithoutMpi = "With no launcher or GPU";

// Parses the arguments, calls `prepare`, starts MPI and runs `body` on every rank. Returns the exit status.
int run_program(CLI::App& app, int argc, char** argv, const std::function<JobSetup()>& prepare,
                const std::function<void(const World&, Watchdog&)>& body);

}  // namespace bert
