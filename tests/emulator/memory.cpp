#include "emulator/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <vector>

#include "emulator/poison.hpp"
#include "emulator/threads.hpp"
#include "emulator/violation.hpp"

// Reporting a fault allocates in the signal handler, and TSan would report that in its place.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __tsan_default_options() { return "report_signal_unsafe=0"; }

namespace gpt2::emulator {
namespace {

constexpr std::size_t allocation_alignment = 256;
constexpr std::size_t guard_bytes = 1 << 20;
constexpr std::size_t poison_file_bytes = 2 << 20;
constexpr int cards_with_keys = 4;
constexpr int no_key = -1;

/// A list that only grows, so that a signal handler can walk it.
struct Reservation {
  std::span<const std::byte> addresses;
  const Reservation* previous;
};
std::atomic<const Reservation*> last_reservation = nullptr;

struct sigaction previous_action;

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

bool contains(std::span<const std::byte> bytes, const void* address) {
  return std::less_equal<const void*>()(bytes.data(), address) &&
         std::less<const void*>()(address, bytes.data() + bytes.size());
}

std::byte* map(void* address, std::size_t bytes, int flags, int file) {
  void* mapped = mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE | flags, file, 0);
  if (mapped == MAP_FAILED) violation("the host cannot map ", bytes, " bytes");
  return static_cast<std::byte*>(mapped);
}

void protect(std::span<std::byte> pages, int access, int key) {
  if (pkey_mprotect(pages.data(), pages.size(), access, key) != 0) {
    violation("the host cannot protect ", pages.size(), " bytes");
  }
}

/// Where the CPU has protection keys, they open a card's memory without a walk over its pages.
int key_of(int card) {
  static const auto keys = [] {
    std::array<int, cards_with_keys> made{};
    for (int& key : made) key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    return made;
  }();
  return card >= 0 && card < cards_with_keys ? keys[card] : no_key;
}

/// Mapped again and again, it poisons gigabytes at no cost until they are written.
int poison_file() {
  static const int file = [] {
    std::vector<std::byte> bytes(poison_file_bytes);
    poison(bytes);
    const int made = memfd_create("poison", MFD_CLOEXEC);
    if (write(made, bytes.data(), bytes.size()) != std::ssize(bytes)) {
      violation("the host cannot make a file in memory");
    }
    return made;
  }();
  return file;
}

void on_fault(int signal, siginfo_t* fault, void*) {
  if (running_kernel() != nullptr) violation("an access out of bounds, at ", fault->si_addr);
  if (is_reserved(fault->si_addr)) {
    violation("the host touched memory that is on a card, freed or out of bounds, at ",
              fault->si_addr);
  }
  // The instruction runs again, and faults to whoever was there before.
  sigaction(signal, &previous_action, nullptr);
}

}  // namespace

std::byte* reserve_addresses(std::size_t bytes) {
  const std::size_t total = bytes + 2 * guard_bytes;
  std::byte* start = map(nullptr, total, MAP_ANONYMOUS, -1);
  last_reservation = new Reservation{{start, total}, last_reservation};
  return start + guard_bytes;
}

Allocation::Allocation(std::size_t bytes, int card) : card_(card), key_(key_of(card)) {
  const std::size_t size = round_up(bytes, getpagesize());
  pages_ = {reserve_addresses(size), size};
  bytes_ = pages_.last(round_up(bytes, allocation_alignment)).first(bytes);
  for (std::size_t at = 0; at < size; at += poison_file_bytes) {
    map(&pages_[at], std::min(poison_file_bytes, size - at), MAP_FIXED, poison_file());
  }
  if (key_ != no_key) protect(pages_, PROT_READ | PROT_WRITE, key_);
  set_accessible(card == pinned);
}

Allocation::~Allocation() { map(pages_.data(), pages_.size(), MAP_FIXED | MAP_ANONYMOUS, -1); }

bool Allocation::holds(const void* address) const { return contains(bytes_, address); }

void Allocation::set_accessible(bool accessible) const {
  if (key_ != no_key) {
    pkey_set(key_, accessible ? 0 : PKEY_DISABLE_ACCESS);
  } else {
    protect(pages_, accessible ? PROT_READ | PROT_WRITE : PROT_NONE, no_key);
  }
}

void Allocation::check_margins() const {
  const std::size_t before = bytes_.data() - pages_.data();
  if (!is_poison(pages_.first(before)) || !is_poison(pages_.subspan(before + bytes_.size()))) {
    violation("a write out of bounds, just outside an allocation of ", bytes_.size(), " bytes");
  }
}

bool is_reserved(const void* address) {
  for (const Reservation* at = last_reservation; at != nullptr; at = at->previous) {
    if (contains(at->addresses, address)) return true;
  }
  return false;
}

void catch_faults() {
  struct sigaction action {};
  sigaction(SIGSEGV, nullptr, &action);
  if (action.sa_sigaction == on_fault) return;
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, &previous_action);
}

}  // namespace gpt2::emulator
