#include "system/process.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

namespace cli {

void on_interrupt(void (*handler)() noexcept) {
  static void (*const registered)() noexcept = handler;
  // Without SA_RESTART, so that Ctrl-C ends a call that is waiting.
  struct sigaction action {};
  action.sa_handler = [](int) { registered(); };
  sigaction(SIGINT, &action, nullptr);
  action.sa_handler = SIG_IGN;
  sigaction(SIGPIPE, &action, nullptr);
  sigaction(SIGXFSZ, &action, nullptr);
}

void on_hangup(void (*handler)() noexcept) {
  static void (*const registered)() noexcept = handler;
  struct sigaction action {};
  action.sa_handler = [](int) { registered(); };
  for (const int signal : {SIGHUP, SIGTERM}) {
    struct sigaction before {};
    sigaction(signal, nullptr, &before);
    // Under nohup, the signal stays ignored.
    if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

bool keeps_any_name() { return true; }

std::uint64_t process_id() { return static_cast<std::uint64_t>(getpid()); }

std::string home_folder() { return environment("HOME"); }

std::uint64_t peak_resident_bytes() {
  // On Linux, `getrusage` would count the process that started this one, too.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    std::uint64_t kibibytes = 0;
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return static_cast<std::uint64_t>(usage.ru_maxrss);
#else
  return static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
#endif
}

}  // namespace cli
