#include "support/system.hpp"

#include <sys/stat.h>

#ifdef __APPLE__
#include <malloc/malloc.h>
#else
#include <malloc.h>
#endif

#include <cstdlib>
#include <stdexcept>

namespace gpt2::test {

void set_variable(const char* name, const char* value) { setenv(name, value, 1); }

bool make_link(const std::filesystem::path& target, const std::filesystem::path& link) {
  std::filesystem::create_symlink(target, link);
  return true;
}

bool make_pipe(const std::filesystem::path& path) {
  if (mkfifo(path.c_str(), 0600) != 0) throw std::runtime_error("cannot make " + path.string());
  return true;
}

void* allocate_block(std::size_t size, std::size_t alignment) noexcept {
  void* block = nullptr;
  return posix_memalign(&block, alignment, size) == 0 ? block : nullptr;
}

std::int64_t size_of_block(void* block) noexcept {
#ifdef __APPLE__
  return static_cast<std::int64_t>(malloc_size(block));
#else
  return static_cast<std::int64_t>(malloc_usable_size(block));
#endif
}

void free_block(void* block) noexcept { std::free(block); }

}  // namespace gpt2::test
