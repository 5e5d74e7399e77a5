#include "base/shared_library.hpp"

#include <windows.h>

#include <filesystem>

namespace gpt2 {
namespace {

std::string reason_for(DWORD error) {
  if (error == ERROR_MOD_NOT_FOUND) return "cannot open it, or a DLL that it needs";
  if (error == ERROR_BAD_EXE_FORMAT) return "it is no DLL for this kind of processor";
  return "Windows error " + std::to_string(error);
}

}  // namespace

std::optional<SharedLibrary> SharedLibrary::open(const std::string& name, std::string* why) {
  // Names are UTF-8. A path would read a plain string in the host's code page.
  std::filesystem::path path(std::u8string(name.begin(), name.end()));
  path.make_preferred();
  // Otherwise a damaged DLL puts a dialog box in front of the host.
  DWORD host_mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &host_mode);
  // The flag lets a DLL find those that lie beside it.
  HMODULE module =
      LoadLibraryExW(path.c_str(), nullptr, path.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
  const DWORD error = GetLastError();
  SetThreadErrorMode(host_mode, nullptr);

  if (module != nullptr) return SharedLibrary(module);
  if (why != nullptr) *why = name + ": " + reason_for(error);
  return {};
}

void* SharedLibrary::address_of(const char* name) const noexcept {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

std::string SharedLibrary::path() const {
  constexpr DWORD longest_path = 32768;
  std::wstring name(longest_path, L'\0');
  name.resize(GetModuleFileNameW(static_cast<HMODULE>(handle_), name.data(), longest_path));
  const std::u8string text = std::filesystem::path(name).u8string();
  return {text.begin(), text.end()};
}

}  // namespace gpt2
