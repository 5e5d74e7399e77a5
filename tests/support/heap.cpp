#include "support/heap.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <new>

#include "support/system.hpp"

namespace gpt2::test {
namespace {

std::atomic<bool> watching = false;
std::atomic<std::int64_t> allocation_count = 0;
std::atomic<std::int64_t> failing_number = -1;
std::atomic<std::int64_t> held = 0;
std::atomic<std::int64_t> peak = 0;

bool watched() { return watching && !Unwatched::here(); }

void* try_allocate(std::size_t size, std::align_val_t alignment = {}) noexcept {
  if (watched() && allocation_count++ == failing_number) return nullptr;
  void* memory = allocate_block(size, std::max(std::size_t(alignment), std::size_t{16}));
  if (memory == nullptr) return nullptr;
  if (watched()) {
    const std::int64_t now = held += size_of_block(memory);
    for (std::int64_t top = peak; now > top && !peak.compare_exchange_weak(top, now);) {
    }
  }
  return memory;
}

void* allocate(std::size_t size, std::align_val_t alignment = {}) {
  void* memory = try_allocate(size, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void release(void* memory) noexcept {
  if (watched() && memory != nullptr) held -= size_of_block(memory);
  free_block(memory);
}

}  // namespace

HeapWatch::HeapWatch(std::int64_t failing) {
  allocation_count = held = peak = 0;
  failing_number = failing;
  watching = true;
}

HeapWatch::~HeapWatch() { watching = false; }

std::int64_t HeapWatch::allocations() { return allocation_count; }
std::int64_t HeapWatch::held_bytes() { return held; }
std::int64_t HeapWatch::peak_bytes() { return peak; }

}  // namespace gpt2::test

using gpt2::test::allocate;
using gpt2::test::release;
using gpt2::test::try_allocate;
using std::align_val_t;
using std::nothrow_t;
using std::size_t;

// Every form, since a sanitizer supplies its own for any that is left out.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t size) { return allocate(size); }
void* operator new[](size_t size) { return allocate(size); }
void* operator new(size_t size, align_val_t align) { return allocate(size, align); }
void* operator new[](size_t size, align_val_t align) { return allocate(size, align); }
void* operator new(size_t size, const nothrow_t&) noexcept { return try_allocate(size); }
void* operator new[](size_t size, const nothrow_t&) noexcept { return try_allocate(size); }
void* operator new(size_t size, align_val_t align, const nothrow_t&) noexcept {
  return try_allocate(size, align);
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete(void* memory, size_t) noexcept { release(memory); }
void operator delete[](void* memory, size_t) noexcept { release(memory); }
void operator delete(void* memory, align_val_t) noexcept { release(memory); }
void operator delete[](void* memory, align_val_t) noexcept { release(memory); }
void operator delete(void* memory, size_t, align_val_t) noexcept { release(memory); }
void operator delete[](void* memory, size_t, align_val_t) noexcept { release(memory); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
