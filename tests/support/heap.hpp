// The tests replace operator new, to count allocations and to make them fail.
#pragma once

#include <cstdint>

namespace gpt2::test {

/// Watches all threads from its construction. One at a time.
class HeapWatch {
 public:
  /// The allocation with this number, counted from 0, fails.
  explicit HeapWatch(std::int64_t failing = -1);
  HeapWatch(const HeapWatch&) = delete;
  HeapWatch& operator=(const HeapWatch&) = delete;
  ~HeapWatch();

  static std::int64_t allocations();
  static std::int64_t held_bytes();
  static std::int64_t peak_bytes();
};

/// While one lives, HeapWatch ignores its thread.
class Unwatched {
 public:
  Unwatched() { ++depth; }
  Unwatched(const Unwatched&) = delete;
  Unwatched& operator=(const Unwatched&) = delete;
  ~Unwatched() { --depth; }

  static bool here() { return depth > 0; }

 private:
  static inline thread_local int depth = 0;
};

}  // namespace gpt2::test
