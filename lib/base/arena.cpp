#include "base/arena.hpp"

#include <limits>
#include <new>

#include "base/failure.hpp"
#include "base/machine.hpp"
#include "base/units.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

namespace gpt2 {
namespace {

constexpr std::size_t cache_line = 64;

}  // namespace

Arena::Arena(std::uint64_t bytes) : size_(bytes) {
  if (bytes <= std::numeric_limits<std::size_t>::max()) {
    memory_.reset(static_cast<std::byte*>(::operator new (
        static_cast<std::size_t>(bytes), std::align_val_t{cache_line}, std::nothrow)));
  }
  if (!memory_) {
    fail(ErrorCode::out_of_memory,
         "the system refused {} of memory; free some, or set a lower memory budget",
         format_bytes(bytes));
  }
  prefer_huge_pages({memory_.get(), static_cast<std::size_t>(bytes)});
  ASAN_POISON_MEMORY_REGION(memory_.get(), bytes);
}

void Arena::Release::operator()(std::byte* memory) const noexcept {
  ::operator delete (memory, std::align_val_t{cache_line});
}

std::byte* Arena::take_bytes(std::uint64_t bytes, Use use) {
  const std::uint64_t start = taken();
  // The spare line lets AddressSanitizer see an overrun inside the arena.
  taken_[static_cast<std::size_t>(use)] += round_up<std::uint64_t>(bytes, cache_line) + cache_line;
  if (!memory_) return nullptr;
  if (taken() > size_) fail(ErrorCode::internal, "the memory layout outgrew its plan");
  ASAN_UNPOISON_MEMORY_REGION(memory_.get() + start, bytes);
  return memory_.get() + start;
}

}  // namespace gpt2
