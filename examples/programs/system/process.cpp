
#include "system/process.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "terminal/failure.hpp"

namespace cli {
namespace {

std::atomic<bool> interrupt_seen = false;
std::atomic<bool> hangup_seen = false;

}  // namespace

void catch_signals() {
  on_interrupt([]() noexcept { interrupt_seen = true; });
}

void catch_hangup() {
  on_hangup([]() noexcept { hangup_seen = true; });
}

bool interrupted() noexcept { return interrupt_seen || hangup_seen; }

bool take_interrupt() noexcept { return interrupt_seen.exchange(false) || hangup_seen; }

void check_interrupt() {
  if (interrupted()) fail(ErrorCode::cancelled, "interrupted");
}

void pause_for(std::chrono::milliseconds time) {
  constexpr std::chrono::milliseconds slice{100};
  for (; time.count() > 0; time -= slice) {
    std::this_thread::sleep_for(std::min(time, slice));
    check_interrupt();
  }
}

}  // namespace cli
