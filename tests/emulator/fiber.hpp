#pragma once

#include <sys/mman.h>

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>

#include "emulator/memory.hpp"

#if defined(__SANITIZE_ADDRESS__)
#define GPT2_ANNOTATE_FIBERS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GPT2_ANNOTATE_FIBERS
#endif
#endif

#ifdef GPT2_ANNOTATE_FIBERS
#include <sanitizer/common_interface_defs.h>
#endif

namespace gpt2::emulator {

/// Boost's bare switch, since its own fiber tells ASan nothing. Any fiber may resume any other.
class Fiber {
 public:
  /// Stands for the host thread that leaves it.
  Fiber() = default;

  /// `body` never returns, and the stack is kept for good.
  explicit Fiber(void (*body)()) : body_(body), stack_bytes_(256 << 10) {
    std::byte* stack = reserve_addresses(stack_bytes_);
    mprotect(stack, stack_bytes_, PROT_READ | PROT_WRITE);
    stack_ = stack;
    // Staggered, or the tops of a warp's stacks would compete for the same cache sets.
    static std::size_t made = 0;
    const std::size_t usable = stack_bytes_ - made++ % 32 * 384;
    context_ = boost::context::detail::make_fcontext(stack + usable, usable, start);
  }

  /// Returns when another fiber resumes this one.
  [[gnu::always_inline]] void resume(Fiber& next) {
    void* fake_stack = nullptr;
#ifdef GPT2_ANNOTATE_FIBERS
    __sanitizer_start_switch_fiber(&fake_stack, next.stack_, next.stack_bytes_);
#endif
    resumed_ = &next;
    arrive(boost::context::detail::jump_fcontext(next.context_, this), fake_stack);
  }

 private:
  using Transfer = boost::context::detail::transfer_t;

  static Fiber& arrive(Transfer transfer, [[maybe_unused]] void* fake_stack) {
    Fiber& left = *static_cast<Fiber*>(transfer.data);
    left.context_ = transfer.fctx;
#ifdef GPT2_ANNOTATE_FIBERS
    __sanitizer_finish_switch_fiber(fake_stack, &left.stack_, &left.stack_bytes_);
#endif
    return *left.resumed_;
  }

  static void start(Transfer transfer) { arrive(transfer, nullptr).body_(); }

  void (*body_)() = nullptr;
  boost::context::detail::fcontext_t context_ = nullptr;
  Fiber* resumed_ = nullptr;
  const void* stack_ = nullptr;
  std::size_t stack_bytes_ = 0;
};

}  // namespace gpt2::emulator
