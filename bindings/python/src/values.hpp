// Carries values and errors between the library and Python. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <thread>
#include <utility>

#include "gpt2/gpt2.hpp"

namespace gpt2::python {

namespace nb = nanobind;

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

/// A NumPy array with memory of its own.
template <class T>
nb::object array_of(std::span<const T> values) {
  static constexpr T none{};
  return nb::ndarray<nb::numpy, T>(const_cast<T*>(values.empty() ? &none : values.data()),
                                   {values.size()})
      .cast(nb::rv_policy::copy);
}

// The keys of these dictionaries are the fields of the C++ structs.
nb::dict fields_of(const Plan& plan);
nb::dict fields_of(const Scores& scores);
nb::dict fields_of(const Event& event, bool with_logprobs);

// These raise TypeError for a key that is unknown, or whose value is of the wrong type.
Options options_from(const nb::dict& fields);
Request request_from(const nb::dict& fields);
ScoreRequest score_request_from(const nb::dict& fields);

/// What `Request::constraint` is in Python.
struct CompiledGrammar {
  std::shared_ptr<const Constraint> constraint;
};

/// Lets other Python threads run during `work`.
///
/// Before 3.14, an interpreter that is exiting unwinds a daemon thread that asks for the GIL back.
/// That would abort the process in the first noexcept function, so the thread sleeps here instead.
template <class Work>
auto without_gil(Work work) {
  struct Sleeper {
    bool armed = true;
    ~Sleeper() {
      while (armed) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  };
  const auto take_back = [state = PyEval_SaveThread()] {
    Sleeper sleeper;
    PyEval_RestoreThread(state);
    sleeper.armed = false;
  };
  std::optional<decltype(work())> result;
  try {
    result.emplace(work());
  } catch (...) {
    take_back();
    throw;
  }
  take_back();
  return *std::move(result);
}

}  // namespace gpt2::python
