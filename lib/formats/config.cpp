#include "formats/config.hpp"

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"

namespace gpt2::formats {
namespace {

constexpr int max_layers = 256;
constexpr int max_width = 1 << 16;

class Setting {
 public:
  Setting(const std::string& file, const std::string& key, const json::Value& value)
      : file_(file), key_(key), value_(value) {}

  int count(int most) const {
    const auto* number = std::get_if<std::int64_t>(&value_);
    if (number == nullptr || *number < 1 || *number > most) {
      refuse(fmt::format("a whole number from 1 to {}", most));
    }
    return static_cast<int>(*number);
  }

  bool flag() const {
    if (!std::holds_alternative<bool>(value_)) refuse("true or false");
    return std::get<bool>(value_);
  }

  float fraction() const {
    const auto* number = std::get_if<double>(&value_);
    if (number == nullptr || *number <= 0 || *number >= 1) refuse("a number between 0 and 1");
    return static_cast<float>(*number);
  }

  std::int64_t token() const {
    if (!std::holds_alternative<std::int64_t>(value_)) refuse("a token's number");
    return std::get<std::int64_t>(value_);
  }

  bool is(std::string_view text) const { return value_ == json::Value(text); }

  model::Activation activation() const {
    for (const char* name :
         {"gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"}) {
      if (is(name)) return model::Activation::gelu_tanh;
    }
    if (is("gelu") || is("gelu_python")) return model::Activation::gelu_erf;
    if (is("relu")) return model::Activation::relu;
    refuse("gelu_new, gelu or relu");
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    fail(ErrorCode::bad_model, "{} sets {} to {}, but libgpt2 can only run {}", file_, key_,
         json::describe(value_), wanted);
  }

 private:
  const std::string& file_;
  const std::string& key_;
  const json::Value& value_;
};

void apply(model::Config& config, const std::string& key, const Setting& setting) {
  ModelShape& shape = config.shape;
  if (key == "n_layer" || key == "num_hidden_layers") shape.layers = setting.count(max_layers);
  if (key == "n_head" || key == "num_attention_heads") shape.heads = setting.count(max_width);
  if (key == "n_embd" || key == "hidden_size") shape.width = setting.count(max_width);
  if (key == "n_inner") shape.inner_width = setting.count(4 * max_width);
  if (key == "n_positions" || key == "max_position_embeddings") {
    shape.positions = setting.count(model::max_count);
  }
  if (key == "vocab_size") shape.vocabulary = setting.count(model::max_count);
  if (key == "activation_function") config.activation = setting.activation();
  if (key == "layer_norm_epsilon") config.epsilon = setting.fraction();
  if (key == "scale_attn_weights") config.scale_by_head_size = setting.flag();
  if (key == "scale_attn_by_inverse_layer_idx") config.scale_by_layer = setting.flag();
  if (key == "tie_word_embeddings") config.tied_head = setting.flag();
  if (key == "bos_token_id") config.first_token = setting.token();
  if (key == "eos_token_id") config.last_token = setting.token();
  if (key == "add_cross_attention" && setting.flag()) setting.refuse("a decoder on its own");
  if (key == "is_causal" && !setting.flag()) setting.refuse("a model that looks only backwards");
  if (key == "pruned_heads") setting.refuse("a model with all its heads");
  if (key == "quantization_config") setting.refuse("a float checkpoint, which it quantizes itself");
  if (key == "auto_map") setting.refuse("GPT-2 itself, not a model that brings its own code");
}

/// OpenAI's and nanoGPT's settings are sizes alone, some under names of their own.
void apply_size(model::Config& config, const std::string& key, const json::Value& value) {
  const Setting setting(config.name, key, value);
  if (key == "n_layer" || key == "n_head" || key == "n_embd") apply(config, key, setting);
  if (key == "n_vocab" || key == "vocab_size") apply(config, "vocab_size", setting);
  if (key == "n_ctx" || key == "block_size") apply(config, "n_positions", setting);
}

model::Config completed(model::Config config) {
  if (config.shape.inner_width == 0) config.shape.inner_width = 4 * config.shape.width;
  if (config.shape.width % config.shape.heads != 0) {
    fail(ErrorCode::bad_model, "{} is wrong: n_embd, {}, is no multiple of n_head, {}", config.name,
         config.shape.width, config.shape.heads);
  }
  return config;
}

}  // namespace

void require_gpt2(const Folder& folder) {
  const auto source = folder.find("config.json");
  if (!source) return;
  json::walk(*source, [&](json::Path path, const json::Value& value) {
    if (path.size() != 1 || path[0].key != "model_type") return;
    const Setting type(source->name(), path[0].key, value);
    if (!type.is("gpt2")) type.refuse("gpt2");
  });
}

model::Config read_config(const Folder& folder) {
  const auto source = folder.find("config.json");
  if (!source) {
    fail(ErrorCode::bad_model,
         "{} has no config.json; give the folder that holds the model's files", folder.name());
  }
  model::Config config{.name = source->name()};
  json::walk(*source, [&](json::Path path, const json::Value& value) {
    if (path.empty() || std::holds_alternative<std::nullptr_t>(value)) return;
    const std::string& key = path[0].key;
    const Setting setting(config.name, key, value);
    if (key == "eos_token_id" && path.back().index > 0 && path.size() == 2) {
      setting.refuse("a model with one such token");
    }
    apply(config, key, setting);
  });
  return completed(std::move(config));
}

model::Config read_hparams(const Source& source) {
  model::Config config{.name = source.name()};
  json::walk(source, [&](json::Path path, const json::Value& value) {
    if (path.size() == 1) apply_size(config, path[0].key, value);
  });
  return completed(std::move(config));
}

model::Config nanogpt_config(const StateDict& state_dict) {
  model::Config config{.name = "the model_args of " + state_dict.name,
                       .activation = model::Activation::gelu_erf};
  for (const auto& [key, number] : state_dict.settings) apply_size(config, key, number);
  return completed(std::move(config));
}

}  // namespace gpt2::formats
