// spdlog and fmt are compiled into this file, so that a host needs neither. spdlog's namespace is
// renamed because a host may well have one, of another version.
//
// Other files only declare fmt's compiled part. They call `vformat`, or what `vformat` calls, which
// varies with fmt's version. So this file's flags keep each such function for the linker to find.
#undef SPDLOG_COMPILED_LIB
#undef FMT_HEADER_ONLY
#define FMT_HEADER_ONLY
#define spdlog gpt2_spdlog  // NOLINT(readability-identifier-naming)

#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>

#include <string>

namespace gpt2 {

extern std::string (*const formatter)(fmt::string_view, fmt::format_args);
std::string (*const formatter)(fmt::string_view, fmt::format_args) = fmt::vformat;

namespace {

using Callback = std::function<void(LogLevel, std::string_view)>;

constexpr int level_offset = spdlog::level::debug - static_cast<int>(LogLevel::debug);
static_assert(spdlog::level::warn == static_cast<int>(LogLevel::warning) + level_offset);

class CallbackSink final : public spdlog::sinks::sink {
 public:
  explicit CallbackSink(Callback callback) : callback_(std::move(callback)) {}

  void log(const spdlog::details::log_msg& message) override {
    callback_(static_cast<LogLevel>(message.level - level_offset),
              {message.payload.data(), message.payload.size()});
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  Callback callback_;
};

}  // namespace

class Log::Logger final : public spdlog::logger {
 public:
  using logger::logger;
};

Log::Log(Callback callback) {
  if (!callback) return;
  logger_ = std::make_shared<Logger>("gpt2", std::make_shared<CallbackSink>(std::move(callback)));
  logger_->set_level(spdlog::level::debug);
  // If the callback throws, spdlog's own handler would print.
  logger_->set_error_handler([](const std::string& /*reason*/) {});
}

void Log::write(LogLevel level, std::string_view message) const {
  logger_->log(static_cast<spdlog::level::level_enum>(static_cast<int>(level) + level_offset),
               spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace gpt2
