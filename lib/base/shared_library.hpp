// A library that is opened at run time, so that a machine without it can still start the host.
#pragma once

#include <optional>
#include <string>

namespace gpt2 {

/// It is never closed: the host may be using it too, and GPU libraries do not survive unloading.
class SharedLibrary {
 public:
  /// Takes a path, or a name for the system to search for. On failure, `why` gets its reason.
  static std::optional<SharedLibrary> open(const std::string& name, std::string* why = nullptr);

  /// Null if it has no such function.
  template <class Function>
  Function* find(const char* name) const noexcept {
    return reinterpret_cast<Function*>(address_of(name));
  }

  /// The file that was loaded.
  std::string path() const;
  void* handle() const noexcept { return handle_; }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* address_of(const char* name) const noexcept;

  void* handle_;
};

}  // namespace gpt2
