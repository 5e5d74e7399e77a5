#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gpt2/request.hpp"

namespace cli {

/// A switch whose name is the opposite of its variable's, as `--no-special` is.
struct Negated {
  bool* value;
};

/// A value that a user can set by name: as the flag `--top-k`, or as the key `top_k` in a line of
/// a batch file.
struct Setting {
  std::string name;
  std::variant<bool*, Negated, int*, float*, std::optional<int>*, std::optional<std::uint64_t>*,
               std::string*, std::optional<std::string>*, std::vector<std::string>*,
               std::vector<gpt2::Token>*, std::vector<gpt2::TokenBias>*>
      target;
  std::string placeholder = {};  ///< The "N" of `--top-k N`.
  std::string help = {};
  int least = 0;  ///< For numbers.
};

using Settings = std::vector<Setting>;

/// Stores a value as typed. A switch needs none, and a list grows by one.
void set_from_text(const Setting& setting, const std::string& text);

/// On failure, their message is meant to follow the setting's name.
int parse_integer(const std::string& text, int least);
float parse_number(const std::string& text, int least);

/// Each setting of a request is defined once, for its flag and for its key in a batch file.
Settings settings_of(gpt2::Request& request);
Settings settings_of(gpt2::ScoreRequest& request);
Settings settings_of(gpt2::EncodeOptions& options);

}  // namespace cli
