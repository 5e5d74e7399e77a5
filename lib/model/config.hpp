#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/source.hpp"
#include "checkpoint/checkpoint.hpp"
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
  std::optional<std::int64_t> first_token = {};
  std::optional<std::int64_t> last_token = {};

  int head_size() const { return shape.width / shape.heads; }
};

/// Fails if the folder has a config.json that is another architecture's.
void require_gpt2(const Folder& folder);

/// Reads config.json. An option that would change results is honoured, or refused by name.
Config read_config(const Folder& folder);
/// Reads OpenAI's hparams.json.
Config read_hparams(const Source& source);
Config nanogpt_config(const checkpoint::Checkpoint& checkpoint);

}  // namespace gpt2::model
