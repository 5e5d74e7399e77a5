// What a C caller gets back.
#pragma once

#include <array>
#include <span>

#include "engine/outbox.hpp"
#include "gpt2/gpt2.h"
#include "gpt2/request.hpp"

namespace gpt2::c {

/// Works with no memory left.
gpt2_error* new_error(const Error& error) noexcept;
void delete_error(gpt2_error* error) noexcept;

/// Shows a step's events one at a time, without allocating.
class EventReader {
 public:
  void reset(std::span<const Event> events) noexcept { unread_ = events; }
  bool empty() const noexcept { return unread_.empty(); }
  const gpt2_event* next() noexcept;

 private:
  std::span<const Event> unread_;
  gpt2_event event_{};
  gpt2_error error_{};
  gpt2_scores scores_{};
  std::array<char, engine::Outbox::max_event_text + 1> text_{};
};

}  // namespace gpt2::c
