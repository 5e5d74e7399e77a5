// What a C caller gets back.
#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "gpt2/diagnose.hpp"
#include "gpt2/gpt2.h"
#include "gpt2/options.hpp"
#include "gpt2/request.hpp"

namespace gpt2::c {

gpt2_plan* new_plan(Plan plan);
gpt2_diagnosis* new_diagnosis(Diagnosis diagnosis);

/// Shows a step's events one at a time, without allocating. It must see every event of its engine.
class EventReader {
 public:
  /// What the events of a request need, until the last of them.
  struct Pending {
    void* user_data = nullptr;
    int samples = 1;                        ///< Those that have not ended.
    std::vector<const float*> hidden = {};  ///< Room for `gpt2_scores::hidden`.
  };

  /// Keeps `request` under the id that `submit` returns.
  template <class Submit>
  RequestId expect(Pending request, Submit submit) {
    // The entry is made first, since nothing may fail once the request is queued.
    auto entry = pending_.extract(pending_.emplace(0, std::move(request)).first);
    const RequestId id = entry.key() = submit();
    pending_.insert(std::move(entry));
    return id;
  }
  const std::map<RequestId, Pending>& pending() const noexcept { return pending_; }

  void show(std::span<const Event> events) noexcept { unread_ = events; }
  const gpt2_event* next() noexcept;

 private:
  std::map<RequestId, Pending> pending_;
  std::span<const Event> unread_;
  gpt2_event event_{};
  gpt2_error error_{};
  gpt2_scores scores_{};
  std::vector<const float*> hidden_;
};

}  // namespace gpt2::c
