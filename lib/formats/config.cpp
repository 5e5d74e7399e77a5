#include "formats/config.hpp"

#include <algorithm>
#include <array>

#include "base/failure.hpp"

namespace gpt2::formats {
namespace {

constexpr int max_layers = 256;
constexpr int max_width = 1 << 16;

/// The keys that transformers, in any version, saves in a GPT-2's config.json without their
/// changing its logits. `is_harmless` adds whole families.
constexpr std::string_view harmless_keys =
    // Records of how the model was made, and how to load it.
    " architectures attn_implementation base_model device device_map do_lower_case dtype from_tf"
    " initializer_range keys_to_ignore_at_inference library_name line_by_line local_files_only"
    " low_cpu_mem_usage model_id model_name name pretraining_tp revision tokenizer_class"
    " tokenizer_name tokenizer_type torch_dtype total_flos transformers.js_config"
    " export_model_type trust_remote_code use_mps_device use_safetensors version weight_decay"
    // How to compute and return the same logits.
    " chunk_size_feed_forward is_decoder n_ctx n_special predict_special_tokens"
    " output_attentions output_hidden_states output_past output_scores"
    " reorder_and_upcast_attn return_dict tf_legacy_loss tie_encoder_decoder torchscript"
    " use_bfloat16 use_cache xla_device model_parallel use_flash_attention use_flash_attn"
    " use_flash_attention_2 use_return_dict use_sdpa"
    // Other heads.
    " id2label label2id num_labels problem_type"
    // Other models' names for sizes, which GPT2Config stores and never reads.
    " afn block_size hidden_act intermediate_size layer_norm_eps max_len max_seq_len"
    " max_seq_length max_sequence_length model_max_length n_vocab padding_side type_vocab_size"
    " vocab_size_or_config_json_file"
    // Defaults and rules for generation. start_and_end.cpp deals with the rules.
    " force_words_ids renormalize_logits sequence_bias stop_strings"
    " bad_words_ids begin_suppress_tokens cache_implementation diversity_penalty do_sample"
    " early_stopping encoder_no_repeat_ngram_size encoder_repetition_penalty epsilon_cutoff"
    " eta_cutoff exponential_decay_length_penalty length_penalty max_length max_new_tokens"
    " min_length min_new_tokens min_p no_repeat_ngram_size num_beam_groups num_beams"
    " num_return_sequences penalty_alpha prefix remove_invalid_values repetition_penalty"
    " return_dict_in_generate suppress_tokens temperature top_k top_p"
    " typical_p ";

/// Training scripts copy their own arguments into these files, and authors add notes. Their keys
/// have one of these words, and no key that changes a model's arithmetic or its tokens does.
constexpr std::string_view record_words =
    " about accuracy adam author authors batch bf16 checkpoint checkpointing checkpoints citation"
    " comment comments commit contact corpus created creator data dataset datasets date deepspeed"
    " description dir email epoch epochs eval experiment finetuned finetuning fp16 git grad"
    " gradient hub info lang language languages learning license logging loss lr meta metadata"
    " metrics note notes optimizer path perplexity project repo run save scheduler seed source"
    " step steps tag tags task timestamp title train trained trainer training tuned unsloth url"
    " wandb warmup ";

bool is_harmless(std::string_view key) {
  constexpr std::array starts = {"_", "summary_"};
  constexpr std::array ends = {"_token", "_token_id", "_token_ids", "_version"};
  return is_listed(harmless_keys, key) || is_record(key) ||
         std::ranges::any_of(starts, [&](const char* start) { return key.starts_with(start); }) ||
         std::ranges::any_of(ends, [&](const char* end) { return key.ends_with(end); });
}

[[noreturn]] void refuse_unknown(const Setting& setting) {
  fail(ErrorCode::bad_model,
       "{} sets {}, which libgpt2 does not know; if the model is a plain GPT-2 whatever that says, "
       "remove the setting",
       setting.file, json::describe(std::string_view(setting.key)));
}

template <class Type>
Type value_as(const Setting& setting, std::string_view wanted) {
  const auto* value = std::get_if<Type>(&setting.value);
  if (value == nullptr || setting.path.size() > 1) setting.refuse(wanted);
  return *value;
}

model::Activation activation_of(const Setting& setting) {
  const std::string_view name = setting.text();
  if (is_listed(" gelu_new gelu_fast gelu_accurate gelu_pytorch_tanh gelu_python_tanh ", name)) {
    return model::Activation::gelu_tanh;
  }
  if (name == "gelu" || name == "gelu_python") return model::Activation::gelu_erf;
  if (name == "relu") return model::Activation::relu;
  setting.refuse("gelu_new, gelu or relu");
}

/// False unless `key` is one of GPT2Config's sizes.
bool apply_size(ModelShape& shape, std::string_view key, const Setting& setting) {
  struct Size {
    std::string_view key;
    int ModelShape::*field;
    int most;
  };
  for (const Size& size : {Size{"n_layer", &ModelShape::layers, max_layers},
                           Size{"n_head", &ModelShape::heads, max_width},
                           Size{"n_embd", &ModelShape::width, max_width},
                           Size{"n_inner", &ModelShape::inner_width, 4 * max_width},
                           Size{"n_positions", &ModelShape::positions, model::max_count},
                           Size{"vocab_size", &ModelShape::vocabulary, model::max_count}}) {
    if (key != size.key) continue;
    shape.*size.field = setting.count(size.most);
    return true;
  }
  return false;
}

/// GPT2Config's own name for a size that it also takes under another. Else empty.
std::string_view size_behind(std::string_view alias) {
  if (alias == "num_hidden_layers") return "n_layer";
  if (alias == "num_attention_heads") return "n_head";
  if (alias == "hidden_size") return "n_embd";
  return alias == "max_position_embeddings" ? "n_positions" : "";
}

/// What libgpt2 runs in place of a feature that transformers has. Empty for any other key.
std::string_view instead_of(std::string_view key) {
  if (key == "add_cross_attention" || key == "is_encoder_decoder") return "a decoder on its own";
  if (key == "pruned_heads") return "a model with all its heads";
  if (key == "quantization_config") return "a float checkpoint, which it quantizes itself";
  return key == "auto_map" ? "GPT-2 itself, not a model that brings its own code" : "";
}

void apply(model::Config& config, const Setting& setting) {
  const std::string& key = setting.key;
  if (key == "scale_attn_weights") {
    config.scale_by_head_size = setting.flag();
  } else if (key == "tie_word_embeddings") {
    config.tied_head = setting.flag();
  } else if (setting.is_null() || key == "model_type" || !size_behind(key).empty() ||
             apply_size(config.shape, key, setting)) {
    // Null means the default, except for the two keys above. `require_gpt2` has checked model_type.
  } else if (key == "scale_attn_by_inverse_layer_idx") {
    config.scale_by_layer = setting.flag();
  } else if (key == "activation_function") {
    config.activation = activation_of(setting);
  } else if (key == "layer_norm_epsilon") {
    const double epsilon = setting.number();
    if (epsilon <= 0 || epsilon >= 1) setting.refuse("a number between 0 and 1");
    config.epsilon = static_cast<float>(epsilon);
  } else if (key == "is_causal") {
    if (!setting.flag()) setting.refuse("a model that looks only backwards");
  } else if (key == "position_embedding_type") {
    if (!setting.is("absolute")) setting.refuse("absolute positions");
  } else if (!setting.is_off() && !is_harmless(key)) {
    if (const auto wanted = instead_of(key); !wanted.empty()) setting.refuse(wanted);
    refuse_unknown(setting);
  }
}

/// OpenAI's and nanoGPT's settings are sizes alone, some under names of their own. Any other key is
/// from a fork, whose code may give even `False` a meaning.
void apply_plain(model::Config& config, const Setting& setting) {
  std::string_view key = setting.key;
  if (key == "n_vocab") key = "vocab_size";
  if (key == "n_ctx" || key == "block_size") key = "n_positions";
  if (setting.is_null() || apply_size(config.shape, key, setting)) return;
  if (!is_record(key) && !is_listed(" dtype flash weight_decay ", key)) refuse_unknown(setting);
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

int Setting::count(int most) const {
  const std::string wanted = fmt::format("a whole number from 1 to {}", most);
  const auto whole = value_as<std::int64_t>(*this, wanted);
  if (whole < 1 || whole > most) refuse(wanted);
  return static_cast<int>(whole);
}

std::int64_t Setting::integer() const { return value_as<std::int64_t>(*this, "a whole number"); }

double Setting::number() const {
  if (std::holds_alternative<std::int64_t>(value)) return static_cast<double>(integer());
  return value_as<double>(*this, "a number");
}

bool Setting::flag() const { return value_as<bool>(*this, "true or false"); }

std::string_view Setting::text() const { return value_as<std::string_view>(*this, "a string"); }

void Setting::refuse(std::string_view wanted) const {
  fail(ErrorCode::bad_model, "{} sets {} to {}{}, but libgpt2 can only run {}", file, key,
       path.size() > 1 ? "a list or object with " : "", json::describe(value), wanted);
}

void walk_settings(const Source& source, const std::function<void(const Setting&)>& visit) {
  json::walk(source, [&](json::Path path, const json::Value& value) {
    if (!path.empty()) visit({source.name(), path[0].key, value, path});
  });
}

bool is_listed(std::string_view list, std::string_view word) {
  return word.find(' ') == std::string_view::npos &&
         list.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

bool is_record(std::string_view key) {
  if (key.find("dropout") != std::string_view::npos || key.ends_with("pdrop")) return true;
  for (std::size_t start = 0, end = 0; start < key.size(); start = end + 1) {
    end = std::min(key.find_first_of("_-. ", start), key.size());
    if (is_listed(record_words, key.substr(start, end - start))) return true;
  }
  return false;
}

void require_gpt2(const Folder& folder) {
  const auto source = folder.find("config.json");
  if (!source) return;
  walk_settings(*source, [](const Setting& setting) {
    if (setting.key == "model_type" && !setting.is("gpt2")) setting.refuse("gpt2");
  });
}

model::Config read_config(const Folder& folder) {
  const auto source = folder.find("config.json");
  if (!source) {
    fail(ErrorCode::bad_model,
         "{} has no config.json; give the folder that holds the model's files", folder.name());
  }
  model::Config config{.name = source->name()};
  walk_settings(*source, [&](const Setting& setting) { apply(config, setting); });
  // In transformers the other name of a size wins, wherever it stands in the file.
  walk_settings(*source, [&](const Setting& setting) {
    if (!setting.is_null()) apply_size(config.shape, size_behind(setting.key), setting);
  });
  return completed(std::move(config));
}

model::Config read_hparams(const Source& source) {
  model::Config config{.name = source.name()};
  walk_settings(source, [&](const Setting& setting) { apply_plain(config, setting); });
  return completed(std::move(config));
}

model::Config nanogpt_config(const StateDict& state_dict) {
  model::Config config{
      .name = (state_dict.tanh_gelu ? "the config in " : "the model_args of ") + state_dict.name,
      .activation =
          state_dict.tanh_gelu ? model::Activation::gelu_tanh : model::Activation::gelu_erf};
  for (const auto& [key, value] : state_dict.arguments) {
    // `adapt_nanogpt` has used `bias`, and the adapter uses the others.
    if (is_listed(" bias lora_alpha lora_r lora_rank ", key)) continue;
    apply_plain(config, {config.name, key, value});
  }
  return completed(std::move(config));
}

}  // namespace gpt2::formats
