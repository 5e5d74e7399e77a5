// The stage list bound to memory: first to a model's weights, then to each engine's buffers.
#pragma once

#include <cstddef>
#include <span>
#include <variant>
#include <vector>

#include "cpu/weight_loader.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"

namespace gpt2::cpu {

struct Activations {
  model::Buffer name = {};
  int width = 0;
  float* data = nullptr;
  std::size_t stride = 0;

  float* row(int index) const { return data + index * stride; }
};

struct Embed {
  kernels::Matrix tokens;
  const float* positions;
  Activations to;
};

struct Linear {
  kernels::Norm norm;
  kernels::Matrix matrix;
  const float* bias;
  Activations from;
  Activations to;
  kernels::Then then;
  model::Rows rows;
};

struct Attention {
  int heads;
  float scale;
  Activations from;
  Activations to;
  model::Rows rows;
  kernels::HeadCache first_head = {};
  std::uint64_t head_bytes = 0;

  kernels::HeadCache cache(int head) const {
    kernels::HeadCache cache = first_head;
    cache.keys += head * head_bytes;
    cache.values += head * head_bytes;
    return cache;
  }
};

struct Head {
  Linear linear;
};

using Stage = std::variant<Embed, Linear, Attention, Head>;

/// The stages with their weights in place, but with no activations or KV cache yet.
std::vector<Stage> place_weights(const model::Network& network, int context, WeightLoader& loader,
                                 Arena& arena);

/// All that one engine's back end holds.
struct Layout {
  std::vector<Stage> stages;
  kernels::Inputs inputs = {};  ///< Shared by the linear stages, one after another.
  Activations scores;           ///< Scratch for attention and the controls, a row for each thread.
  Activations logits;
  int head_size = 0;
  int layers = 0;  ///< They lie between the embedding and the head, and have equally many stages.
};

Layout place_buffers(std::vector<Stage> stages, Precision precision, int threads,
                     const model::Capacity& capacity, Arena& arena);

}  // namespace gpt2::cpu
