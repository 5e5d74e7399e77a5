// The forward pass as data. Back ends run the list, and know nothing else of the architecture.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "model/config.hpp"
#include "model/weights.hpp"

namespace gpt2::model {

/// Activations in f32, one row for each row of the batch.
enum class Buffer { residual, qkv, attended, hidden };
inline constexpr int buffer_count = 4;

/// What becomes of a linear stage's result.
enum class Then { store, add, activate };

/// Which rows of the batch a stage is for.
enum class Rows { all, wanted };

struct Embed {
  Matrix tokens;
  Weight positions;
  Buffer to;
};

struct Linear {
  std::optional<Norm> norm = {};
  Affine weights;
  Buffer from;
  Buffer to;
  Then then = Then::store;
  Rows rows = Rows::all;
};

/// Caches the keys and values of all rows, then attends for `rows`.
struct Attention {
  int layer;
  float scale;
  Buffer from;
  Buffer to;
  Rows rows = Rows::all;
};

/// Logits, for the rows that want something.
struct Head {
  Norm norm;
  Matrix weights;
  Buffer from;
};

using Stage = std::variant<Embed, Linear, Attention, Head>;

std::vector<Stage> forward_pass(const Config& config, const Weights& weights);

/// All that a back end knows of a model.
struct Network {
  Config config;
  std::vector<Stage> stages;
  /// The weights must be read on one thread, by rising `Weight::offset`.
  bool reads_in_order = false;
};

}  // namespace gpt2::model
