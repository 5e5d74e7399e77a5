// Errors are values: no function of this library throws, prints or ends the process.
#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace gpt2 {

enum class ErrorCode {
  invalid_input,  ///< An option or a request is wrong.
  bad_model,      ///< The model cannot be found, read or run.
  out_of_memory,  ///< The work does not fit the budget or the machine.
  device,         ///< The device asked for is unusable, or failed.
  cancelled,      ///< The progress callback ended the load.
  busy,           ///< Try again after `Engine::step` has finished some requests.
  internal,       ///< The system or one of the host's callbacks failed.
  no_vocabulary,  ///< The model came without one, and GPT-2's fits: see `Options::tokenizer`.
  no_base,        ///< An adapter's base model is not on this machine: see `Options::base`.
};

struct Error {
  ErrorCode code = ErrorCode::internal;
  std::string message = {};  ///< The cause and the next step, fit to show to a user.
};

/// A value or an error. Test it first: with an error, the accessors give an empty value, such as an
/// engine that refuses all requests.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) : error_(std::move(error)), failed_(true) {
    if constexpr (std::is_default_constructible_v<T>) value_.emplace();
  }

  explicit operator bool() const noexcept { return !failed_; }

  T& operator*() & noexcept { return *value_; }
  const T& operator*() const& noexcept { return *value_; }
  T operator*() && { return *std::move(value_); }
  T* operator->() noexcept { return &*value_; }
  const T* operator->() const noexcept { return &*value_; }

  const Error& error() const noexcept { return error_; }

 private:
  std::optional<T> value_;
  Error error_;
  bool failed_ = false;
};

}  // namespace gpt2
