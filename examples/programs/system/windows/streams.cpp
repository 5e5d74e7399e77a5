#include "system/streams.hpp"

#include <windows.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "terminal/failure.hpp"

namespace cli {
namespace {

HANDLE handle_of(Stream stream) {
  if (stream == Stream::input) return GetStdHandle(STD_INPUT_HANDLE);
  return GetStdHandle(stream == Stream::output ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
}

/// A console gets UTF-16, which it shows rightly whatever its code page, and which leaves that
/// page as the shell has set it. Anything else gets the bytes. False on failure.
bool write_to(Stream stream, std::string_view bytes) noexcept {
  constexpr std::size_t most = 4096;
  const bool console = is_terminal(stream);
  while (!bytes.empty()) {
    auto size = static_cast<DWORD>(std::min(bytes.size(), most));
    DWORD count = 0;
    if (console) {
      // Cut between characters.
      while (size < bytes.size() && size > most - 3 && (bytes[size] & 0xC0) == 0x80) --size;
      std::array<wchar_t, most> wide{};
      const int units = MultiByteToWideChar(CP_UTF8, 0, bytes.data(), int(size), wide.data(), most);
      if (WriteConsoleW(handle_of(stream), wide.data(), units, &count, nullptr) == 0) return false;
      count = size;
    } else if (WriteFile(handle_of(stream), bytes.data(), size, &count, nullptr) == 0) {
      return false;
    }
    bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace

// Windows never gives a missing stream's place to a file that is opened later.
void reserve_streams() noexcept {}

bool is_terminal(Stream stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) != 0;
}

bool takes_escapes(Stream stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) != 0 &&
         SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

std::size_t terminal_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (GetConsoleScreenBufferInfo(handle_of(Stream::error), &screen) == 0) return 80;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

void write_stdout(std::string_view bytes) {
  if (write_to(Stream::output, bytes)) return;
  const DWORD error = GetLastError();
  if (error == ERROR_NO_DATA || error == ERROR_BROKEN_PIPE || error == ERROR_PIPE_NOT_CONNECTED) {
    throw NothingLeftToDo();
  }
  fail(ErrorCode::internal, "cannot write the results: {}; the output is incomplete",
       std::system_category().default_error_condition(int(error)).message());
}

void write_stderr(std::string_view bytes) noexcept { write_to(Stream::error, bytes); }

std::optional<std::string> utf8_of(std::u16string_view text) {
  std::string utf8(3 * text.size(), '\0');
  utf8.resize(WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS,
                                  reinterpret_cast<const wchar_t*>(text.data()), int(text.size()),
                                  utf8.data(), int(utf8.size()), nullptr, nullptr));
  if (utf8.empty() && !text.empty()) return {};
  return utf8;
}

}  // namespace cli
