// The forward pass, recorded once for each size of batch. A small model's time goes to launches,
// and a graph replaces them all with one. Recording at the start also makes CUDA load every kernel
// then.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "cuda/pass.hpp"

namespace gpt2::cuda {

/// The fastest route for each number of rows. A model's engines share it, so they all sum alike.
class RouteTable {
 public:
  /// The head has many more outputs than any stage of a layer, so another route may suit it.
  enum class For { layers, head };

  /// Times the routes on the first layer or on the head, unless that has been done.
  Route choose(const Session& session, const Layout& layout, const FastPaths& paths, For part,
               int rows);

 private:
  std::mutex mutex_;
  std::map<std::pair<For, int>, Route> fastest_;
};

class Graphs {
 public:
  /// The weights must be in place, and the layout's zeros cleared.
  Graphs(const Session& session, const Layout& layout, const model::Capacity& capacity,
         const FastPaths& paths, RouteTable& routes);
  Graphs(const Graphs&) = delete;
  Graphs& operator=(const Graphs&) = delete;
  ~Graphs();

  /// All stages but the head, for the agenda's rows. With `long_run`, cuDNN attends for that run.
  cudaGraphExec_t body(int bucket, bool long_run) const noexcept;
  /// The head and the summaries, for the wanted rows.
  cudaGraphExec_t head(int bucket) const noexcept;
  /// Launches some of the body's stages with no graph, for a batch that stops between layers.
  cudaError_t launch_directly(const Layout& layout, std::span<const Stage> stages,
                              int bucket) const noexcept;

 private:
  enum class Part { body, body_with_long_run, head };

  void release() noexcept;

  const Session& session_;
  std::unique_ptr<FusedAttention> fused_;
  std::map<int, Route> routes_;  ///< The layers', by bucket.
  std::map<std::pair<Part, int>, Session::Graph> graphs_;
};

}  // namespace gpt2::cuda
