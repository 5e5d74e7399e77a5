#include "system/process.hpp"

#include <windows.h>
// After windows.h, whose types it uses.
#include <psapi.h>

namespace cli {

void on_interrupt(void (*handler)() noexcept) {
  static void (*const registered)() noexcept = handler;
  const auto on_event = [](DWORD event) -> BOOL {
    // Ctrl-Break still ends the program at once.
    if (event != CTRL_C_EVENT) return FALSE;
    registered();
    return TRUE;
  };
  SetConsoleCtrlHandler(on_event, TRUE);
}

void on_hangup(void (*handler)() noexcept) {
  static void (*const registered)() noexcept = handler;
  const auto on_event = [](DWORD event) -> BOOL {
    if (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT) return FALSE;
    registered();
    // Windows ends the process when this returns. Until then, `main` has a few seconds to finish.
    Sleep(INFINITE);
    return TRUE;
  };
  SetConsoleCtrlHandler(on_event, TRUE);
}

// programs.manifest asks for this code page, which Windows grants since 10, version 1903.
bool keeps_any_name() { return GetACP() == CP_UTF8; }

std::uint64_t process_id() { return GetCurrentProcessId(); }

std::string home_folder() { return environment("USERPROFILE"); }

std::uint64_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters.PeakWorkingSetSize;
}

}  // namespace cli
