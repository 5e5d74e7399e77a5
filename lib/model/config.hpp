#pragma once

#include <string>

#include "gpt2/options.hpp"

namespace gpt2::model {

/// The most tokens in a vocabulary, or positions in a context.
inline constexpr int max_count = 1 << 20;

enum class Activation { gelu_tanh, gelu_erf, relu };

/// The defaults are those of transformers' GPT2Config, since a file may leave them out.
struct Config {
  std::string name;  ///< What a message should call it.
  ModelShape shape = {
      .layers = 12, .heads = 12, .width = 768, .vocabulary = 50257, .positions = 1024};
  Activation activation = Activation::gelu_tanh;
  float epsilon = 1e-5F;
  bool scale_by_head_size = true;
  bool scale_by_layer = false;
  bool tied_head = true;

  int head_size() const { return shape.width / shape.heads; }
};

}  // namespace gpt2::model
