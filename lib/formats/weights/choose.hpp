// Which of a folder's files hold the weights. It goes by names alone.
#pragma once

#include <string>
#include <string_view>

#include "formats/files/source.hpp"

namespace gpt2::formats {

struct Choice {
  std::string file;         ///< Weights, an index of shards, or TensorFlow's index.
  std::string notice = {};  ///< Which training step was taken, and why.
};

/// Fails where there are no weights, saying what is there instead.
Choice choose_weights(const Location& location);

/// Whether `choose_weights` finds any in the folder.
bool has_weights(const Folder& folder);

/// The weights that a search of the folder would no longer reach if it had `file`. Empty for none.
std::string weights_hidden_by(std::string_view file, const Folder& folder);

}  // namespace gpt2::formats
