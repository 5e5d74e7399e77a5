// Hugging Face folders with random weights, the same on every machine for a given seed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace gpt2::test {

enum class StoredAs { f32, f16, bf16 };

struct TinyTensor {
  std::string name = {};  ///< As in the file: "h.0.attn.c_attn.weight".
  std::vector<int> shape = {};
  std::vector<float> values = {};
  StoredAs stored_as = StoredAs::f32;
};

/// The default sizes are multiples of no vector width or tile.
struct TinyModel {
  int layers = 2;
  int heads = 3;
  int width = 39;
  int inner_width = 0;   ///< 0 is four times the width.
  int vocabulary = 300;  ///< 256 bytes, merges, and `<|endoftext|>` last.
  int positions = 80;
  std::uint64_t seed = 1;

  /// Keys to set in config.json, each with its value as JSON text. An empty text drops the key.
  std::map<std::string, std::string> config = {};
  bool untied_head = false;
  std::string prefix = {};  ///< Of all names but the head's. transformers saves "transformer.".
  StoredAs stored_as = StoredAs::f32;

  /// Sees each tensor before it is written, and may change any part of it. Clearing the name drops
  /// the tensor. With this set, the whole model is held in memory.
  std::function<void(TinyTensor&)> edit = {};
  std::vector<TinyTensor> extra_tensors = {};
};

/// Writes config.json, model.safetensors, vocab.json and merges.txt, and makes the folder. A
/// tensor's values depend only on the seed, its shape and its name without the prefix.
void write_model(const std::filesystem::path& folder, const TinyModel& model = {});

}  // namespace gpt2::test
