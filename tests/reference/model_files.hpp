// Reads a Hugging Face folder that is known to be sound.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "reference/operations.hpp"

namespace gpt2::test::reference {

struct Config {
  int layers = 0;
  int heads = 0;
  int width = 0;
  double epsilon = 0;
  double (*activation)(double) = nullptr;
  bool scale_by_head_width = false;
  bool scale_by_layer = false;
};

/// By name, without any "transformer." in front.
using Tensors = std::map<std::string, Values>;

Config read_config(const std::filesystem::path& folder);
Tensors read_tensors(const std::filesystem::path& folder);

}  // namespace gpt2::test::reference
