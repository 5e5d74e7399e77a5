#include "common/signals.hpp"

#include <atomic>
#include <csignal>
#include <thread>

#include "common/failure.hpp"

namespace cli {
namespace {

std::atomic<bool> interrupt_seen = false;

}  // namespace

void catch_signals() {
  // Without SA_RESTART, so that Ctrl-C ends a call that is waiting.
  struct sigaction action {};
  action.sa_handler = [](int) { interrupt_seen = true; };
  sigaction(SIGINT, &action, nullptr);
  action.sa_handler = SIG_IGN;
  sigaction(SIGPIPE, &action, nullptr);
  sigaction(SIGXFSZ, &action, nullptr);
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
