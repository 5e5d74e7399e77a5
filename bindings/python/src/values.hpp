// Carries values and errors between the library and Python. The functions need the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gil.hpp"
#include "gpt2/gpt2.hpp"

namespace gpt2::python {

/// One of the package's exceptions, not yet raised.
nb::object exception_for(const Error& error);
[[noreturn]] void throw_exception(nb::handle exception);

template <class T>
T take(Result<T> result) {
  if (!result) throw_exception(exception_for(result.error()));
  return *std::move(result);
}

/// Bytes that are not UTF-8 become U+FFFD.
nb::object text_of(std::string_view text);
nb::object name_for(Precision precision);

/// A NumPy array that takes over the vector's memory.
template <class T>
nb::object array_of(std::vector<T> values) {
  // NumPy wants an address even for no values.
  values.reserve(1);
  auto held = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(
      held.get(), [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  std::vector<T>& owned = *held.release();
  return nb::ndarray<nb::numpy, T>(owned.data(), {owned.size()}, owner).cast();
}

/// An event that outlives its step. Read these fields in place of the event's views.
struct KeptEvent {
  Event event = {};
  std::string text = {};
  bool has_logprobs = false;
  std::vector<TokenLogprob> top_logprobs = {};
  std::vector<float> choice_logprobs = {};
};

// The keys of these dictionaries are the fields of the C++ structs.
nb::dict fields_of(const Plan& plan);
nb::dict fields_of(Scores scores);
nb::dict fields_of(KeptEvent kept);

// These raise TypeError for a key that is unknown, or whose value is of the wrong type.
Options options_from(const nb::dict& fields);
Request request_from(const nb::dict& fields);
ScoreRequest score_request_from(const nb::dict& fields);

/// What `Request::constraint` is in Python.
struct CompiledGrammar {
  std::shared_ptr<const Constraint> constraint;
};

}  // namespace gpt2::python
