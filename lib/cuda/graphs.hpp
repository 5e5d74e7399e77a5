// The forward pass, recorded once for each size of batch. A small model is bound by launches, and a
// graph makes one of all its stages. Recording at the start also makes CUDA load every kernel then.
#pragma once

#include <map>
#include <memory>

#include "cuda/fused_attention.hpp"
#include "cuda/layout.hpp"
#include "cuda/session.hpp"

namespace gpt2::cuda {

class Graphs {
 public:
  /// The weights must be in place, and the layout's zeros cleared.
  Graphs(const Session& session, const Layout& layout, const model::Capacity& capacity, bool cudnn);
  Graphs(const Graphs&) = delete;
  Graphs& operator=(const Graphs&) = delete;
  ~Graphs();

  /// All stages but the head, for the agenda's rows. With `long_run`, cuDNN attends for that.
  cudaGraphExec_t body(int bucket, bool long_run) const noexcept;
  /// The head and the summaries, for the wanted rows.
  cudaGraphExec_t head(int bucket) const noexcept;
  /// Launches the body's stages one by one, for a batch that stops between layers. It starts from
  /// the state after `done` layers, or with -1 from the tokens, and ends with that after `layer`.
  cudaError_t launch_layers(const Layout& layout, int done, int layer, int bucket) const noexcept;

 private:
  enum class Part { body, body_with_long_run, head };

  void record(Part part, int bucket, const Layout& layout);
  void release() noexcept;

  const Session& session_;
  std::unique_ptr<FusedAttention> fused_;
  std::map<std::pair<Part, int>, cudaGraphExec_t> graphs_;
};

}  // namespace gpt2::cuda
