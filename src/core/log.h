// The job's log: the console, and a file once one is chosen. Only rank 0 speaks.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

#include "core/files.h"

namespace bert::log {

enum class Level { debug, info, warning, error };

// Until this is called the log is silent.
void start(const std::string& program);
void show_debug();
// For a program whose result goes there. Only warnings and errors are then shown.
void keep_off_stdout();
// Appends to `path` from now on, beginning with the lines logged before the first file was chosen.
void use_file(const Path& path);
// A line kept below the log's output, for a progress bar. Empty text removes it.
void set_footer(const std::string& text);

// After show_debug(), the console has every line.
enum class Reach { everywhere, file_only };
void write(Level level, std::string_view message, Reach reach = Reach::everywhere);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace bert::log
