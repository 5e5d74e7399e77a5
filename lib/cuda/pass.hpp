// Queues the kernels of stages, for one number of rows and by one route.
#pragma once

#include "cuda/fused_attention.hpp"
#include "cuda/layout.hpp"
#include "cuda/paths.hpp"
#include "cuda/session.hpp"

namespace gpt2::cuda {

/// Its calls need the card's context, and fail as `device`.
struct Pass {
  void operator()(const device::Embed& stage) const;
  void operator()(const device::Linear& stage) const;
  void operator()(const device::Attention& stage) const;
  void operator()(const device::Summarise& stage) const;

  /// Takes the whole body, or else at most as many stages as the embedding and one layer have.
  Session::Graph record(std::span<const Stage> stages) const;

  const Session& session;
  const Layout& layout;
  int rows;
  Route route;
  FusedAttention* fused = nullptr;  ///< If set, it attends for the agenda's long run.
  /// Our kernels are only loaded. The libraries' kernels cannot be, so each is run once.
  bool is_rehearsal = false;
};

}  // namespace gpt2::cuda
