// Memory on a card, and pinned memory on the host.
#pragma once

#include <cstddef>
#include <span>

namespace gpt2::emulator {

/// Inaccessible addresses, with more of them on both sides.
std::byte* reserve_addresses(std::size_t bytes);

/// Poisoned, 256-aligned, and as near to the guard after it as that allows. Its addresses are never
/// used again, so a stale pointer always faults.
class Allocation {
 public:
  static constexpr int pinned = -1;

  /// `card` is an index or `pinned`. A card's memory starts out inaccessible.
  Allocation(std::size_t bytes, int card);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  std::span<std::byte> bytes() const { return bytes_; }
  int card() const { return card_; }
  bool holds(const void* address) const;

  /// May do the same to the rest of its card, and for the calling thread alone.
  void set_accessible(bool accessible) const;
  /// Finds writes between the allocation and its guards. It must be accessible.
  void check_margins() const;

 private:
  std::span<std::byte> pages_;
  std::span<std::byte> bytes_;
  int card_;
  int key_;
};

/// Whether the address is in an allocation, live or freed, or in its guards.
bool is_reserved(const void* address);

/// Reports faults in such addresses, and in kernels, as violations.
void catch_faults();

}  // namespace gpt2::emulator
