#include "reference/reference.hpp"

#include <cmath>

namespace gpt2::test {
namespace {

using reference::Values;

std::string in_layer(int layer, const char* name) {
  return "h." + std::to_string(layer) + "." + name;
}

}  // namespace

Reference::Reference(const std::filesystem::path& folder)
    : config_(reference::read_config(folder)), tensors_(reference::read_tensors(folder)) {}

std::vector<Values> Reference::hidden_states(const std::vector<int>& tokens) const {
  std::vector<Values> states;
  Values x = embed(tokens);
  for (int layer = 0; layer < config_.layers; ++layer) {
    states.push_back(x);
    x = reference::add(x, attention(layer_norm(x, in_layer(layer, "ln_1")), layer));
    x = reference::add(x, feed_forward(layer_norm(x, in_layer(layer, "ln_2")), layer));
  }
  states.push_back(layer_norm(x, "ln_f"));
  return states;
}

std::vector<std::vector<float>> Reference::logits(const std::vector<int>& tokens) const {
  const Values x = head(hidden_states(tokens).back());
  std::vector<std::vector<float>> rows(tokens.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    rows[i * tokens.size() / x.size()].push_back(static_cast<float>(x[i]));
  }
  return rows;
}

Values Reference::embed(const std::vector<int>& tokens) const {
  const Values& by_token = tensors_.at("wte.weight");
  const Values& by_position = tensors_.at("wpe.weight");
  Values x;
  for (std::size_t position = 0; position < tokens.size(); ++position) {
    for (int i = 0; i < config_.width; ++i) {
      x.push_back(by_token.at(tokens[position] * config_.width + i) +
                  by_position.at(position * config_.width + i));
    }
  }
  return x;
}

Values Reference::attention(const Values& x, int layer) const {
  const int head_width = config_.width / config_.heads;
  double scale = 1;
  if (config_.scale_by_head_width) scale /= std::sqrt(head_width);
  if (config_.scale_by_layer) scale /= layer + 1;

  const Values qkv = linear(x, in_layer(layer, "attn.c_attn"));
  const Values attended = reference::causal_attention(qkv, config_.width, config_.heads, scale);
  return linear(attended, in_layer(layer, "attn.c_proj"));
}

Values Reference::feed_forward(const Values& x, int layer) const {
  Values hidden = linear(x, in_layer(layer, "mlp.c_fc"));
  for (double& value : hidden) value = config_.activation(value);
  return linear(hidden, in_layer(layer, "mlp.c_proj"));
}

Values Reference::head(const Values& x) const {
  const Values& table =
      tensors_.at(tensors_.contains("lm_head.weight") ? "lm_head.weight" : "wte.weight");
  const Values no_bias(table.size() / config_.width);
  return reference::linear(x, reference::transpose(table, config_.width), no_bias);
}

Values Reference::layer_norm(const Values& x, const std::string& name) const {
  return reference::layer_norm(x, tensors_.at(name + ".weight"), tensors_.at(name + ".bias"),
                               config_.epsilon);
}

Values Reference::linear(const Values& x, const std::string& name) const {
  return reference::linear(x, tensors_.at(name + ".weight"), tensors_.at(name + ".bias"));
}

double entropy_of(const std::vector<float>& logits) {
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  double bits = 0;
  for (const double logit : logits) {
    const double probability = std::exp(logit) / total;
    bits -= probability * std::log2(probability);
  }
  return bits;
}

}  // namespace gpt2::test
