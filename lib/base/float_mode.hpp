// Games turn on flush-to-zero, other rounding, or traps. Any of them would change our bits.
#pragma once

#include <cfenv>

namespace gpt2 {

/// Sets the standard floating-point mode, and puts the host's back when it ends.
class StandardFloats {
 public:
  StandardFloats() noexcept { enter(); }
  StandardFloats(const StandardFloats&) = delete;
  StandardFloats& operator=(const StandardFloats&) = delete;
  ~StandardFloats() { leave(); }

  /// Runs the host's code in the host's mode.
  template <class Callback>
  auto as_host(Callback&& callback) {
    struct Visit {
      StandardFloats& mode;
      ~Visit() { mode.enter(); }
    };
    leave();
    const Visit visit{*this};
    return callback();
  }

 private:
  void enter() noexcept;
  void leave() noexcept;

  std::fenv_t host_{};
  unsigned host_sse_ = 0;  ///< MinGW's `fesetenv` does not put it all back.
};

}  // namespace gpt2
