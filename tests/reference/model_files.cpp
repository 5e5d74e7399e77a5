#include "reference/model_files.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace gpt2::test::reference {
namespace {

using nlohmann::json;

template <class T>
std::vector<T> read_at(std::istream& file, std::streamoff offset, std::streamsize bytes) {
  std::vector<T> items(bytes / sizeof(T));
  file.seekg(offset).read(reinterpret_cast<char*>(items.data()), bytes);
  return items;
}

double from_bf16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

double from_finite_f16(int bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 == 0 ? size : -size;
}

Values read_values(std::istream& file, std::streamoff data_offset, const json& entry) {
  const std::string dtype = entry.at("dtype");
  const std::streamoff begin = entry.at("data_offsets").at(0);
  const std::streamoff end = entry.at("data_offsets").at(1);
  if (dtype == "F32") return widen(read_at<float>(file, data_offset + begin, end - begin));
  if (dtype != "F16" && dtype != "BF16") throw std::runtime_error("cannot read " + dtype);
  Values values;
  for (const std::uint16_t bits : read_at<std::uint16_t>(file, data_offset + begin, end - begin)) {
    values.push_back(dtype == "F16" ? from_finite_f16(bits) : from_bf16(bits));
  }
  return values;
}

}  // namespace

Config read_config(const std::filesystem::path& folder) {
  const std::map<std::string, double (*)(double)> activations = {{"gelu_new", gelu_tanh},
                                                                 {"gelu_pytorch_tanh", gelu_tanh},
                                                                 {"gelu", gelu_exact},
                                                                 {"relu", relu}};
  const json config = json::parse(std::ifstream(folder / "config.json"));
  return {.layers = config.at("n_layer"),
          .heads = config.at("n_head"),
          .width = config.at("n_embd"),
          .epsilon = config.value("layer_norm_epsilon", 1e-5),
          .activation = activations.at(config.value("activation_function", "gelu_new")),
          .scale_by_head_width = config.value("scale_attn_weights", true),
          .scale_by_layer = config.value("scale_attn_by_inverse_layer_idx", false)};
}

Tensors read_tensors(const std::filesystem::path& folder) {
  std::ifstream file(folder / "model.safetensors", std::ios::binary);
  file.exceptions(std::ios::failbit);
  const std::int64_t header_bytes = read_at<std::int64_t>(file, 0, 8)[0];
  const json header = json::parse(read_at<char>(file, 8, header_bytes));

  Tensors tensors;
  for (const auto& [key, entry] : header.items()) {
    const std::string name = key.starts_with("transformer.") ? key.substr(key.find('.') + 1) : key;
    const bool is_mask = name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
    if (name == "__metadata__" || is_mask) continue;
    tensors[name] = read_values(file, 8 + header_bytes, entry);
  }
  return tensors;
}

}  // namespace gpt2::test::reference
