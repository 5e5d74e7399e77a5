// The one layout function: all that an engine keeps in its arena.
#pragma once

#include <span>

#include "base/arena.hpp"
#include "engine/generator.hpp"
#include "engine/job.hpp"
#include "engine/outbox.hpp"
#include "engine/scheduler.hpp"
#include "engine/scorer.hpp"
#include "model/backend.hpp"

namespace gpt2::engine {

/// One part of a job, in flight.
struct Part {
  Job* job = nullptr;
  int number = 0;
  int reused = 0;
  Draft draft = {};
};

struct Workspace {
  Workspace(model::Backend& backend, const model::Capacity& capacity,
            const kernels::Kernels& kernels, int vocabulary, Arena& arena)
      : scheduler(capacity, arena),
        generator(kernels, vocabulary, capacity.context, arena),
        scorer(kernels, vocabulary, arena),
        outbox(arena),
        parts(arena.make<Part>(capacity.sequences, Use::other)) {
    backend.lay_out(capacity, arena);
  }

  Scheduler scheduler;
  Generator generator;
  Scorer scorer;
  Outbox outbox;
  std::span<Part> parts;  ///< By slot.
};

}  // namespace gpt2::engine
