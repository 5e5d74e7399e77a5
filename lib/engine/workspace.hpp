// The one layout function: all that an engine keeps in its arena.
#pragma once

#include <span>

#include "base/arena.hpp"
#include "engine/job.hpp"
#include "engine/outbox.hpp"
#include "engine/sampler.hpp"
#include "engine/scheduler.hpp"
#include "engine/stop_filter.hpp"
#include "model/backend.hpp"

namespace gpt2::engine {

/// One sample of a job, in flight.
struct Sample {
  Job* job = nullptr;
  int number = 0;
  int generated = 0;
  int reused = 0;
  gpt2::text::Spacing spacing = {};
  StopFilter text = {};
};

struct Workspace {
  Workspace(model::Backend& backend, const model::Capacity& capacity,
            const kernels::Kernels& kernels, int vocabulary, Arena& arena)
      : scheduler(capacity, arena),
        sampler(kernels, vocabulary, arena),
        outbox(arena),
        samples(arena.make<Sample>(capacity.sequences, Use::other)) {
    backend.lay_out(capacity, arena);
  }

  Scheduler scheduler;
  Sampler sampler;
  Outbox outbox;
  std::span<Sample> samples;  ///< By slot.
};

}  // namespace gpt2::engine
