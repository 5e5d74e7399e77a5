#include "support/system.hpp"

#include <malloc.h>

#include <cstdlib>

namespace gpt2::test {
namespace {

/// Lies just before each block. Windows tells an aligned block's size only given its alignment.
struct Header {
  void* start;
  std::size_t size;
};

Header& header_of(void* block) { return static_cast<Header*>(block)[-1]; }

}  // namespace

void set_variable(const char* name, const char* value) { _putenv_s(name, value); }

bool make_link(const std::filesystem::path& target, const std::filesystem::path& link) {
  std::error_code error;
  std::filesystem::create_symlink(target, link, error);
  return !error;
}

bool make_pipe(const std::filesystem::path& /*path*/) { return false; }

void* allocate_block(std::size_t size, std::size_t alignment) noexcept {
  const std::size_t room = alignment < sizeof(Header) ? sizeof(Header) : alignment;
  void* start = size < SIZE_MAX / 2 ? _aligned_malloc(room + size, alignment) : nullptr;
  if (start == nullptr) return nullptr;
  void* block = static_cast<std::byte*>(start) + room;
  header_of(block) = {start, size};
  return block;
}

std::int64_t size_of_block(void* block) noexcept {
  return static_cast<std::int64_t>(header_of(block).size);
}

void free_block(void* block) noexcept {
  if (block != nullptr) _aligned_free(header_of(block).start);
}

}  // namespace gpt2::test
