#include "base/arena.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <new>

#include "base/asan.hpp"
#include "base/failure.hpp"
#include "base/machine.hpp"
#include "base/units.hpp"

namespace gpt2 {

Arena::Arena(std::uint64_t bytes) {
  if (bytes <= std::numeric_limits<std::size_t>::max()) {
    owned_.reset(static_cast<std::byte*>(::operator new (
        static_cast<std::size_t>(bytes), std::align_val_t{cache_line}, std::nothrow)));
  }
  if (!owned_) {
    fail(ErrorCode::out_of_memory,
         "the system refused {} of memory; free some, or set a lower memory budget",
         format_bytes(bytes));
  }
  memory_ = {owned_.get(), static_cast<std::size_t>(bytes)};
  prefer_huge_pages(memory_);
  ASAN_POISON_MEMORY_REGION(memory_.data(), memory_.size());
}

Arena::Arena(std::span<std::byte> memory, std::size_t alignment)
    : memory_(memory), alignment_(alignment) {}

void Arena::Release::operator()(std::byte* memory) const noexcept {
  ::operator delete (memory, std::align_val_t{cache_line});
}

void Arena::clear(std::uint64_t offset, std::uint64_t bytes) const noexcept {
  const auto part =
      memory_.subspan(offset, std::min<std::uint64_t>(bytes, memory_.size() - offset));
  ASAN_UNPOISON_MEMORY_REGION(part.data(), part.size());
  std::memset(part.data(), 0, part.size());
  ASAN_POISON_MEMORY_REGION(part.data(), part.size());
}

std::byte* Arena::take_bytes(std::uint64_t bytes, Use use) {
  const std::uint64_t start = taken();
  // The spare line lets AddressSanitizer see an overrun inside the arena.
  taken_[static_cast<std::size_t>(use)] += round_up<std::uint64_t>(bytes, alignment_) + alignment_;
  if (memory_.data() == nullptr) return nullptr;
  if (taken() > memory_.size()) fail(ErrorCode::internal, "the memory layout outgrew its plan");
  ASAN_UNPOISON_MEMORY_REGION(memory_.data() + start, bytes);
  return memory_.data() + start;
}

}  // namespace gpt2
