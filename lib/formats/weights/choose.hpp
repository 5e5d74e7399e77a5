// Which of a folder's files hold the weights. It goes by names alone.
#pragma once

#include <string>
#include <string_view>

#include "formats/files/source.hpp"

namespace gpt2::formats {

struct Choice {
  std::string file;         ///< Weights, an index of shards, or TensorFlow's index.
  std::string notice = {};  ///< What was taken and why, if there was a choice.
};

/// Whether the file is one that belongs with a model's weights, such as its config. Naming such a
/// file stands for its folder. Any other file that is named must itself be the weights.
bool is_companion(std::string_view file);

/// Fails where there are no weights, saying what is there instead.
Choice choose_weights(const Location& location);

/// Whether `choose_weights` finds any in the folder.
bool has_weights(const Folder& folder);

/// The weights that the folder would stop opening if it had `file` too. Empty for none.
std::string weights_hidden_by(std::string_view file, const Folder& folder);

}  // namespace gpt2::formats
