// One allocation, handed out in order. Without memory behind it, an arena only counts: the same
// layout code gives the plan and the allocation, so the two cannot disagree.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>

namespace gpt2 {

enum class Use { weights, kv, scratch, other };

class Arena {
 public:
  /// A counting arena, whose spans are all empty.
  Arena() = default;
  /// Fails as `out_of_memory` if the system refuses.
  explicit Arena(std::uint64_t bytes);
  /// Hands out memory that is another's to free, and need not be the host's. With none, it counts.
  Arena(std::span<std::byte> memory, std::size_t alignment);

  /// Uninitialised, and aligned to a cache line unless the arena was told otherwise.
  template <class T>
  std::span<T> take(std::uint64_t count, Use use) {
    static_assert(std::is_trivially_destructible_v<T>, "an arena runs no destructors");
    auto* start = reinterpret_cast<T*>(take_bytes(count * sizeof(T), use));
    return {start, start == nullptr ? 0 : static_cast<std::size_t>(count)};
  }

  /// Value-initialised.
  template <class T>
  std::span<T> make(std::uint64_t count, Use use) {
    const std::span<T> items = take<T>(count, use);
    std::uninitialized_value_construct(items.begin(), items.end());
    return items;
  }

  /// Writes zeros to a part of the memory, before any of it is handed out.
  void clear(std::uint64_t offset, std::uint64_t bytes) const noexcept;

  std::uint64_t taken(Use use) const { return taken_[static_cast<std::size_t>(use)]; }
  std::uint64_t taken() const { return taken_[0] + taken_[1] + taken_[2] + taken_[3]; }

 private:
  struct Release {
    void operator()(std::byte* memory) const noexcept;
  };

  std::byte* take_bytes(std::uint64_t bytes, Use use);

  static constexpr std::size_t cache_line = 64;

  std::unique_ptr<std::byte, Release> owned_;
  std::span<std::byte> memory_;
  std::size_t alignment_ = cache_line;
  std::array<std::uint64_t, 4> taken_ = {};
};

}  // namespace gpt2
