#include "core/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <array>
#include <cstdio>
#include <fstream>
#include <memory>
#include <mutex>

#include "core/text.h"

namespace bert::log {
namespace {

constexpr std::array kLevelNames = {"DEBUG", "INFO", "WARNING", "ERROR"};
constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};

void print(FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

std::string formatted_by(spdlog::formatter& formatter, const spdlog::details::log_msg& message) {
  spdlog::memory_buf_t line;
  formatter.format(message, line);
  return {line.data(), line.size()};
}

class ConsoleSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void set_footer(const std::string& text) {
    const std::lock_guard lock(mutex_);
    erase_footer();
    footer_ = text;
    print(stdout, footer_);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    erase_footer();
    print(message.level >= spdlog::level::warn ? stderr : stdout, formatted_by(*formatter_, message));
    print(stdout, footer_);
  }

  void flush_() override {}

  void erase_footer() const {
    if (!footer_.empty()) print(stdout, "\r\x1b[K");
  }

  std::string footer_;
};

class FileSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void use_file(const Path& path) {
    const std::lock_guard lock(mutex_);
    file_ = std::ofstream(path, std::ios::app);
    write_to_file(std::exchange(early_lines_, {}));
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (file_.is_open()) {
      write_to_file(formatted_by(*formatter_, message));
    } else {
      early_lines_ += formatted_by(*formatter_, message);
    }
  }

  // A full disk may lose lines here. The warning about that disk must still get to the console.
  void write_to_file(std::string_view text) {
    file_.clear();
    file_ << text << std::flush;
  }

  void flush_() override {}

  std::ofstream file_;
  std::string early_lines_;
};

std::shared_ptr<ConsoleSink> console_sink;
std::shared_ptr<FileSink> file_sink;
std::unique_ptr<spdlog::logger> logger;
std::unique_ptr<spdlog::logger> file_logger;

}  // namespace

void start(const std::string& program) {
  console_sink = std::make_shared<ConsoleSink>();
  file_sink = std::make_shared<FileSink>();
  logger = std::make_unique<spdlog::logger>(program, spdlog::sinks_init_list{console_sink, file_sink});
  file_logger = std::make_unique<spdlog::logger>(program, file_sink);
  logger->set_pattern("[%Y-%m-%d %H:%M:%S.%e] %v");
}

void show_debug() {
  if (logger) logger->set_level(spdlog::level::debug);
}

void keep_off_stdout() {
  if (logger) logger->set_level(spdlog::level::warn);
}

void use_file(const Path& path) {
  if (file_sink) file_sink->use_file(path);
}

void set_footer(const std::string& text) {
  if (console_sink) console_sink->set_footer(text);
}

void write(Level level, std::string_view message, Reach reach) {
  if (!logger) return;
  const auto index = static_cast<size_t>(level);
  spdlog::logger& chosen =
      reach == Reach::file_only && !logger->should_log(spdlog::level::debug) ? *file_logger : *logger;
  chosen.log(kLevels.at(index), "{} ({}, rank 0): {}", kLevelNames.at(index), logger->name(), printable(message));
}

}  // namespace bert::log
