// The library returns its errors. A program has one place to report them, so here they are thrown.
#pragma once

#include <stdexcept>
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

template <class... Parts>
[[noreturn]] void fail(ErrorCode code, const Parts&... parts) {
  throw Failure({code, concat(parts...)});
}

template <class T>
T take(gpt2::Result<T> result) {
  if (!result) throw Failure(result.error());
  return *std::move(result);
}

}  // namespace cli
