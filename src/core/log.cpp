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

class JobSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void use_file(const Path& path) {
    const std::lock_guard lock(mutex_);
    file_ = std::ofstream(path, std::ios::app);
    write_to_file(std::exchange(early_lines_, {}));
  }

  void set_footer(const std::string& text) {
    const std::lock_guard lock(mutex_);
    erase_footer();
    footer_ = text;
    print(stdout, footer_);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t formatted;
    formatter_->format(message, formatted);
    const std::string_view line(formatted.data(), formatted.size());
    erase_footer();
    print(message.level >= spdlog::level::warn ? stderr : stdout, line);
    print(stdout, footer_);
    if (file_.is_open()) {
      write_to_file(line);
    } else {
      early_lines_ += line;
    }
  }

  // A full disk may lose lines here. They are on the console too, and the warning about that disk must get out.
  void write_to_file(std::string_view text) {
    file_.clear();
    file_ << text << std::flush;
  }

  void flush_() override {}

  void erase_footer() const {
    if (!footer_.empty()) print(stdout, "\r\x1b[K");
  }

  std::ofstream file_;
  std::string early_lines_;
  std::string footer_;
};

std::shared_ptr<JobSink> sink;
std::unique_ptr<spdlog::logger> logger;

}  // namespace

void start(const std::string& program) {
  sink = std::make_shared<JobSink>();
  logger = std::make_unique<spdlog::logger>(program, sink);
  logger->set_pattern("[%Y-%m-%d %H:%M:%S.%e] %v");
}

void show_debug() {
  if (logger) logger->set_level(spdlog::level::debug);
}

void keep_off_stdout() {
  if (logger) logger->set_level(spdlog::level::warn);
}

void use_file(const Path& path) {
  if (sink) sink->use_file(path);
}

void set_footer(const std::string& text) {
  if (sink) sink->set_footer(text);
}

void write(Level level, std::string_view message) {
  if (!logger) return;
  const auto index = static_cast<size_t>(level);
  logger->log(kLevels.at(index), "{} ({}, rank 0): {}", kLevelNames.at(index), logger->name(), printable(message));
}

}  // namespace bert::log
