// Giving up the GIL, and running Python from C++.
//
// Before 3.14, an interpreter that is exiting unwinds a daemon thread that asks for the GIL, as any
// Python code may do. The unwinding would abort the process in the first noexcept function, so
// these functions put the thread to sleep instead, as newer interpreters do.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace gpt2::python {

namespace nb = nanobind;

/// `work` calls Python's C API, and throws nothing of its own. Inlined into a noexcept function,
/// this would lose its destructor.
template <class Work>
NB_NOINLINE void run_or_sleep(Work work) {
  struct Sleeper {
    bool is_unwinding = true;
    ~Sleeper() {
      while (is_unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } sleeper;
  work();
  sleeper.is_unwinding = false;
}

inline nb::object call_python(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  run_or_sleep([&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline thread_local PyThreadState* released_thread = nullptr;

inline void release_gil() { released_thread = PyEval_SaveThread(); }

inline void take_gil() {
  run_or_sleep([] { PyEval_RestoreThread(released_thread); });
}

/// Lets other Python threads run during `work`.
template <class Work>
auto without_gil(Work work) {
  struct Released {
    Released() { release_gil(); }
    ~Released() { take_gil(); }
  } const released;
  return work();
}

/// For a callback that the library makes inside `without_gil`.
struct WithGil {
  WithGil() { take_gil(); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { release_gil(); }
};

}  // namespace gpt2::python
