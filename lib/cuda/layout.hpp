// The stage list bound to the card's memory: first to a model's weights, then to each engine's
// buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/arena.hpp"
#include "cuda/paths.hpp"
#include "model/backend.hpp"
#include "model/stages.hpp"

namespace gpt2::cuda {

/// cudaMalloc aligns to this, and cuBLAS needs it for its workspace.
inline constexpr std::size_t card_alignment = 256;

/// A batch, as the kernels read it. It is one block, so that one copy takes it to the card.
class Agenda {
 public:
  Agenda() = default;
  Agenda(const model::Capacity& capacity, int vocabulary, Arena& arena);

  device::LongRun* long_run() const { return at<device::LongRun>(0); }
  device::Row* rows() const { return at<device::Row>(rows_at); }
  /// For a batch whose tokens the card draws: one for each row.
  device::Odds* odds() const { return at<device::Odds>(odds_at_); }
  /// The page tables, and then the lists of the controls.
  std::int32_t* lists() const { return at<std::int32_t>(lists_at_); }
  std::size_t list_room() const { return list_room_; }
  /// From the start to the end of so many words of the lists.
  std::span<std::byte> bytes(std::size_t words) const {
    return {start_, start_ == nullptr ? 0 : lists_at_ + words * sizeof(std::int32_t)};
  }

 private:
  static constexpr std::size_t rows_at = sizeof(device::LongRun);

  template <class T>
  T* at(std::size_t offset) const {
    return start_ == nullptr ? nullptr : reinterpret_cast<T*>(start_ + offset);
  }

  std::size_t odds_at_ = 0;
  std::size_t lists_at_ = 0;
  std::size_t list_room_ = 0;
  std::byte* start_ = nullptr;
};

using Stage = std::variant<device::Embed, device::Linear, device::Attention, device::Summarise>;

/// What a load must put on the card.
struct Cargo {
  struct Floats {
    model::Weight source;
    float* to;
  };
  struct Matrix {
    model::Matrix source;
    std::optional<model::Weight> gains;  ///< They choose the inputs that stay in float.
    device::Matrix to;
  };

  std::vector<std::span<std::byte>> zeros;  ///< Cleared first.
  std::vector<Floats> floats;
  std::vector<Matrix> matrices;
};

/// The stages with their weights in place, but with no activations or KV cache yet.
struct PlacedWeights {
  struct Wiring {
    model::Buffer from;
    model::Buffer to;
  };

  ModelShape shape;
  Precision precision;
  std::vector<Stage> body = {};  ///< The embedding, and then layers that are alike in shape.
  device::Linear head = {};
  std::vector<Wiring> wiring = {};  ///< For each stage of the body, and then the head.
  Cargo cargo = {};
};

PlacedWeights place_weights(const model::Network& network, Precision precision, int context,
                            Arena& arena);

/// All that one engine holds on the card.
struct Layout {
  std::span<const Stage> first_layer() const {
    return std::span(body).subspan(1, (body.size() - 1) / layers);
  }

  Agenda agenda;
  std::vector<Stage> body;
  int layers = 0;
  device::Linear head = {};
  device::Summarise summarise = {};

  // For cuBLAS.
  void* prepared = nullptr;
  std::span<std::byte> widened;
  std::span<std::byte> blas_workspace;

  // For cuDNN.
  device::Half* queries = nullptr;
  device::Half* results = nullptr;
  void* cudnn_workspace = nullptr;

  std::vector<std::span<std::byte>> zeros;  ///< To be cleared before the first launch.
};

/// Of the fast paths, only cuDNN changes how much memory this takes.
Layout place_buffers(const PlacedWeights& weights, const model::Capacity& capacity,
                     const FastPaths& paths, Arena& arena);

}  // namespace gpt2::cuda
