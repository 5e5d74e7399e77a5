// How errors and handles cross into C. The grammar library shares this, so all of it is inline.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "gpt2/constraint.hpp"
#include "gpt2/gpt2.h"
#include "gpt2/model.hpp"
#include "gpt2/result.hpp"
#include "gpt2/tokenizer.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are C's.
struct gpt2_model {
  gpt2::Model model;
};
struct gpt2_tokenizer {
  gpt2::Tokenizer tokenizer;
};
struct gpt2_constraint {
  std::shared_ptr<const gpt2::Constraint> constraint;
};
// NOLINTEND(readability-identifier-naming)

namespace gpt2::c {

/// In C, 0 is no error and no finish.
template <class Enum>
constexpr std::int32_t code_of(Enum value) {
  return static_cast<std::int32_t>(value) + 1;
}

/// Every error that C is given to free is one of these.
struct OwnedError : gpt2_error {
  char* text = nullptr;  ///< Null in the constant that stands in when no memory is left.
};

inline gpt2_error* new_error(ErrorCode code, std::string_view message) noexcept {
  static constexpr OwnedError no_memory = {{GPT2_ERROR_OUT_OF_MEMORY, "out of memory"}};
  try {
    auto text = std::make_unique<char[]>(message.size() + 1);
    message.copy(text.get(), message.size());
    auto* error = new OwnedError{{code_of(code), text.get()}};
    error->text = text.release();
    return error;
  } catch (const std::bad_alloc&) {
    return const_cast<OwnedError*>(&no_memory);
  }
}

inline void delete_error(gpt2_error* error) noexcept {
  const auto* owned = static_cast<OwnedError*>(error);
  if (owned == nullptr || owned->text == nullptr) return;
  delete[] owned->text;
  delete owned;
}

/// Runs `work`, and returns what it throws as C's error.
template <class Work>
gpt2_error* error_of(Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    return new_error(error.code, error.message);
  } catch (const std::bad_alloc&) {
    return new_error(ErrorCode::out_of_memory, "the system ran out of memory; free some");
  } catch (const std::exception& exception) {
    return new_error(ErrorCode::internal, exception.what());
  }
}

template <class T>
T checked(Result<T> result) {
  if (!result) throw Error(result.error());
  return *std::move(result);
}

/// Refuses the argument or field that is called `name`.
[[noreturn]] inline void refuse(std::string_view name, std::string_view fault) {
  throw Error{ErrorCode::invalid_input, std::string("`").append(name).append("` ").append(fault)};
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse(name, "must not be NULL");
  return pointer;
}

template <class T>
std::span<T> array_of(T* items, std::size_t count, std::string_view name) {
  if (items == nullptr && count != 0) {
    refuse(name, "is NULL, but its length is given as " + std::to_string(count));
  }
  return {items, count};
}

/// Sets `*out` to what `work` returns, or after an error to NULL or 0.
template <class T, class Work>
gpt2_error* give(T* out, std::string_view name, Work work) noexcept {
  return error_of([&] {
    *required(out, name) = {};
    *out = work();
  });
}

}  // namespace gpt2::c
