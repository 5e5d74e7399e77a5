// Linked into a program, this lets it and cudart find NVIDIA's libraries only in the folder
// STAND_INS. A search path could add libraries, but not hide those that are installed.
#include <dlfcn.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void* dlopen(const char* path, int flags) noexcept {
  auto* real = reinterpret_cast<decltype(dlopen)*>(dlsym(RTLD_NEXT, "dlopen"));
  const char* folder = std::getenv("STAND_INS");
  if (path == nullptr || folder == nullptr) return real(path, flags);
  const char* slash = std::strrchr(path, '/');
  const char* name = slash != nullptr ? slash + 1 : path;
  if (std::strncmp(name, "libcu", 5) != 0 && std::strncmp(name, "libnv", 5) != 0) {
    return real(path, flags);
  }
  char moved[PATH_MAX];
  std::snprintf(moved, sizeof moved, "%s/%s", folder, name);
  return real(moved, flags);
}
