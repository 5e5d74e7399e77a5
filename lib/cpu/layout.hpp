// The stage list bound to memory: all that the CPU back end holds.
#pragma once

#include <cstddef>
#include <span>
#include <variant>
#include <vector>

#include "cpu/weight_store.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"
#include "model/stages.hpp"

namespace gpt2::cpu {

struct Activations {
  float* data = nullptr;
  std::size_t stride = 0;
  int width = 0;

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
  kernels::HeadCache first_head;
  std::size_t head_bytes;
  int heads;
  float scale;
  Activations from;
  Activations to;
  model::Rows rows;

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

struct Layout {
  std::vector<Stage> stages;
  kernels::Inputs inputs = {};  ///< Shared by the linear stages, one after another.
  Activations scores;           ///< Attention's scratch, a row for each thread.
  Activations logits;
  int head_size = 0;
};

Layout lay_out(const model::Network& model, Precision precision, int threads,
               const model::Capacity& capacity, WeightStore& store, Arena& arena);

}  // namespace gpt2::cpu
