#include "system/signals.hpp"

#include <atomic>
#include <thread>

#include "system/process.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

std::atomic<bool> interrupt_seen = false;

}  // namespace

void catch_signals() {
  on_interrupt([]() noexcept { interrupt_seen = true; });
}

bool interrupted() noexcept { return interrupt_seen; }

bool take_interrupt() noexcept { return interrupt_seen.exchange(false); }

void check_interrupt() {
  if (interrupted()) fail(ErrorCode::cancelled, "interrupted");
}

void pause_for(std::chrono::milliseconds time) {
  std::this_thread::sleep_for(time);
  check_interrupt();
}

}  // namespace cli
