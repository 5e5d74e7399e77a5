#include "base/shared_library.hpp"

#include <dlfcn.h>

#if __has_include(<link.h>)
#include <link.h>
#endif

namespace gpt2 {

std::optional<SharedLibrary> SharedLibrary::open(const std::string& name, std::string* why) {
  if (void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) return SharedLibrary(handle);
  if (why != nullptr) *why = dlerror();
  return {};
}

void* SharedLibrary::address_of(const char* name) const noexcept { return dlsym(handle_, name); }

std::string SharedLibrary::path() const {
#if __has_include(<link.h>) && !defined(__EMSCRIPTEN__)
  const link_map* map = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0) return map->l_name;
#endif
  return {};
}

}  // namespace gpt2
