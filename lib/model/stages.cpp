#include "model/stages.hpp"

#include <cmath>

namespace gpt2::model {
namespace {

float attention_scale(const Config& config, int layer) {
  const double by_head_size = config.scale_by_head_size ? std::sqrt(config.head_size()) : 1;
  return static_cast<float>(1 / by_head_size / (config.scale_by_layer ? layer + 1 : 1));
}

}  // namespace

std::vector<Stage> forward_pass(const Config& config, const Weights& weights) {
  using enum Buffer;
  using enum Then;
  std::vector<Stage> stages;
  const auto stage = [&](const Stage& next) { stages.push_back(next); };

  // clang-format off
  stage(Embed{.tokens = weights.tokens, .positions = weights.positions, .to = residual});
  for (int i = 0; const Layer& layer : weights.layers) {
    // Of the last layer, a row that wants nothing back only has to leave its key and value.
    const Rows rows = i + 1 < config.shape.layers ? Rows::all : Rows::wanted;
    stage(Linear{.norm = layer.ln_1, .weights = layer.c_attn, .from = residual, .to = qkv});
    stage(Attention{.layer = i, .scale = attention_scale(config, i), .from = qkv, .to = attended, .rows = rows});
    stage(Linear{.weights = layer.attn_proj, .from = attended, .to = residual, .then = add, .rows = rows});
    stage(Linear{.norm = layer.ln_2, .weights = layer.c_fc, .from = residual, .to = hidden, .then = activate, .rows = rows});
    stage(Linear{.weights = layer.mlp_proj, .from = hidden, .to = residual, .then = add, .rows = rows});
    ++i;
  }
  stage(Head{.norm = weights.ln_f, .weights = weights.head, .from = residual});
  // clang-format on
  return stages;
}

}  // namespace gpt2::model
