#pragma once

#include <variant>

#include "engine/generation.hpp"
#include "engine/scoring.hpp"

namespace gpt2::engine {

/// A request from `submit` to its last event. Its parts run side by side, each in a slot of its
/// own: they are a generation's samples, or the windows of a text to score.
struct Job {
  Job(Request request, const Language& language)
      : work(std::in_place_type<Generation>, std::move(request), language),
        parts(generation()->request.samples) {}
  Job(ScoreRequest request, const Language& language)
      : work(std::in_place_type<Scoring>, std::move(request), language),
        parts(scoring()->windows()) {}

  Generation* generation() { return std::get_if<Generation>(&work); }
  Scoring* scoring() { return std::get_if<Scoring>(&work); }

  std::variant<Generation, Scoring> work;
  int parts;

  RequestId id = 0;
  int started = 0;
  int ended = 0;
};

}  // namespace gpt2::engine
