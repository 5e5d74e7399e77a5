// Inside the library a failure is an exception. `guarded` makes it a value at the API.
#pragma once

#include <spdlog/fmt/fmt.h>

#include <exception>
#include <string>
#include <type_traits>
#include <utility>

#include "gpt2/result.hpp"

namespace gpt2 {

class Failure : public std::exception {
 public:
  explicit Failure(Error error) : error_(std::move(error)) {}
  const char* what() const noexcept override { return error_.message.c_str(); }
  const Error& error() const noexcept { return error_; }

 private:
  Error error_;
};

/// Not inline, so that each instance of `fail` stays small.
[[noreturn]] void throw_failure(ErrorCode code, std::string&& message);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw_failure(code, fmt::format(format, std::forward<Args>(args)...));
}

/// The exception being handled, as a value. Works with no memory left.
Error current_error() noexcept;

template <class Work>
Result<std::invoke_result_t<Work>> guarded(Work&& work) noexcept {
  try {
    return std::forward<Work>(work)();
  } catch (...) {
    return current_error();
  }
}

}  // namespace gpt2
