// The library returns its errors. The programs throw them, so that `run_program` reports them all.
#pragma once

#include <span>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "gpt2/result.hpp"
#include "terminal/format.hpp"

namespace cli {

using gpt2::ErrorCode;

class Failure : public std::runtime_error {
 public:
  explicit Failure(const gpt2::Error& error)
      : std::runtime_error(error.message), code_(error.code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

/// Ends the program with status 0: it has shown its help, or nobody reads its output any more.
struct NothingLeftToDo : std::exception {};

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Failure({code, fmt::format(format, std::forward<Args>(args)...)});
}

template <class T>
T take(gpt2::Result<T> result) {
  if (!result) throw Failure(result.error());
  return *std::move(result);
}

using Arguments = std::span<const char* const>;

/// Runs a program's body. What it throws becomes a message and an exit status.
int run_program(int argc, const char* const* argv, void (*body)(Arguments)) noexcept;

}  // namespace cli
