// The library returns its errors. A program has one place to report them, so here they are thrown.
#pragma once

#include <stdexcept>
#include <string_view>
#include <type_traits>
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

/// Takes a format and its arguments: `fail(code, "cannot read {}", path)`. Until every caller is
/// converted, parts whose first is no format are still joined. `format` then becomes a
/// `fmt::format_string<Args...>`, so pass a ready message as `fail(code, "{}", message)`.
template <class First, class... Args>
[[noreturn]] void fail(ErrorCode code, const First& format, const Args&... args) {
  if constexpr (std::is_array_v<First>) {
    for (const char* mark : {"{}", "{:", "{{", "{0"}) {
      if (std::string_view(format).find(mark) == std::string_view::npos) continue;
      throw Failure({code, fmt::vformat(format, fmt::make_format_args(args...))});
    }
  }
  throw Failure({code, concat(format, args...)});
}

template <class T>
T take(gpt2::Result<T> result) {
  if (!result) throw Failure(result.error());
  return *std::move(result);
}

}  // namespace cli
