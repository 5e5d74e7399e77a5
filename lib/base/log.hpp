#pragma once

#include <spdlog/fmt/fmt.h>

#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "gpt2/options.hpp"

namespace gpt2 {

/// One engine's log. It is in no registry and has no sink but the host's callback.
class Log {
 public:
  explicit Log(std::function<void(LogLevel, std::string_view)> callback);

  template <class... Args>
  void operator()(LogLevel level, fmt::format_string<Args...> format, Args&&... args) const {
    if (logger_) write(level, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  class Logger;

  void write(LogLevel level, std::string_view message) const;

  std::shared_ptr<Logger> logger_;
};

}  // namespace gpt2
