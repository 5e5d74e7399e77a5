#include "gpt2/convert.hpp"

#include <algorithm>
#include <map>

#include "base/failure.hpp"
#include "base/float_mode.hpp"
#include "base/log.hpp"
#include "formats/checkpoint.hpp"
#include "formats/files/disk.hpp"
#include "formats/files/files.hpp"
#include "formats/vocabulary/characters.hpp"
#include "formats/vocabulary/tokenizer_table.hpp"
#include "formats/weights/choose.hpp"
#include "formats/weights/converted_file.hpp"
#include "formats/weights/converted_format.hpp"
#include "load/convert/parts.hpp"

namespace gpt2 {
namespace load {
namespace {

namespace fs = std::filesystem;
std::string_view name_of(model::Activation activation) {
  if (activation == model::Activation::relu) return "relu";
  return activation == model::Activation::gelu_erf ? "gelu" : "gelu_new";
}

/// In Hugging Face's form, whatever form the source's had.
std::string config_json(const model::Config& config, const text::Language& language) {
  const std::string start = language.start_token ? std::to_string(*language.start_token) : "null";
  std::string ends;
  for (const Token token : language.end_tokens)
    ends += fmt::format("{}{}", ends.empty() ? "" : ",", token);
  const ModelShape& shape = config.shape;
  return fmt::format(
      R"({{"model_type":"gpt2","n_layer":{},"n_head":{},"n_embd":{},"n_inner":{},"vocab_size":{},)"
      R"("n_positions":{},"activation_function":"{}","layer_norm_epsilon":{},)"
      R"("scale_attn_weights":{},"scale_attn_by_inverse_layer_idx":{},"tie_word_embeddings":{},)"
      R"("bos_token_id":{},"eos_token_id":[{}]}})",
      shape.layers, shape.heads, shape.width, shape.inner_width, shape.vocabulary, shape.positions,
      name_of(config.activation), double{config.epsilon}, config.scale_by_head_size,
      config.scale_by_layer, config.tied_head, start, ends);
}

/// Only a converted file is replaced, and not one that this conversion reads.
void check_replaceable(const fs::path& output, const formats::Checkpoint& model) {
  std::error_code ignored;
  if (!output.has_filename() || fs::is_directory(output, ignored)) {
    fail(ErrorCode::invalid_input, "the output '{}' is no file's name; give one such as {}",
         text_of(output), text_of(output / "converted.safetensors"));
  }
  if (!fs::exists(output, ignored)) return;
  if (fs::equivalent(output, path_of(model.state_dict.name), ignored) ||
      fs::equivalent(output, path_of(model.vocabulary_folder->name()), ignored)) {
    fail(ErrorCode::invalid_input, "{} is the source of this conversion; give another output",
         text_of(output));
  }
  if (fs::is_regular_file(output)) {
    const Location location = locate(output);
    const auto file = location.folder->find(location.file);
    if (!file || file->size() == 0 || formats::is_converted(*file)) return;
  }
  fail(ErrorCode::invalid_input,
       "{} exists, and only a converted file is replaced; remove it, or give another output",
       text_of(output));
}

/// A folder that gained a file of such a name would read it as a config, a vocabulary or an
/// adapter.
void check_name_is_free(const fs::path& output) {
  const std::string name = text_of(output.filename());
  std::string lower = name;  // Some file systems ignore case.
  for (char& letter : lower)
    letter = letter >= 'A' && letter <= 'Z' ? char(letter - 'A' + 'a') : letter;
  if (!formats::is_companion(name) && !formats::is_companion(lower) &&
      !lower.starts_with("adapter_model") && !lower.ends_with(".index") &&
      !lower.ends_with(".index.json") && lower != formats::tokenizer_table_name &&
      lower != formats::bpe_table_name) {
    return;
  }
  fail(
      ErrorCode::invalid_input,
      "{} has the name of a file that a model's folder is read by; give another output, such as {}",
      text_of(output), text_of(output.parent_path() / "converted.safetensors"));
}

void check_hides_nothing(const fs::path& output) {
  const fs::path folder = output.has_parent_path() ? output.parent_path() : ".";
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) return;
  const std::string hidden =
      formats::weights_hidden_by(text_of(output.filename()), *open_folder(folder));
  if (hidden.empty()) return;
  fail(ErrorCode::invalid_input,
       "{} would hide {}, since a folder is searched for that name first; give another output, "
       "such as {}",
       text_of(output), text_of(folder / path_of(hidden)),
       text_of(folder / "converted.safetensors"));
}

std::string tensor_name(std::string_view file) {
  return std::string(formats::converted::file_prefix).append(file);
}

/// The config and the tokenizer, by their tensors' names.
std::map<std::string, std::string> files_of(const formats::Checkpoint& model,
                                            const text::Language& language) {
  std::map<std::string, std::string> files;
  files[tensor_name("config.json")] = config_json(model.config, language);
  const text::Lexicon* lexicon = language.codec->lexicon();
  if (lexicon == nullptr) {
    files[tensor_name(formats::character_table_name)] = formats::character_table(*language.codec);
  } else {
    files[tensor_name(formats::tokenizer_table_name)] = formats::write_tokenizer_table(language);
  }
  if (lexicon != nullptr && lexicon->recipe.model == text::Recipe::Model::sentencepiece) {
    const auto pieces = model.vocabulary_folder->find("spiece.model");
    if (!pieces)
      fail(ErrorCode::bad_model, "{} has lost its spiece.model", model.vocabulary_folder->name());
    std::string& bytes = files[tensor_name("spiece.model")];
    bytes.resize(pieces->size());
    pieces->read(0, std::as_writable_bytes(std::span(bytes)));
  }

  // Tensors lie without gaps, so this one keeps the floats after the files aligned.
  std::size_t bytes = 0;
  for (const auto& [name, content] : files) bytes += content.size();
  files[tensor_name("padding")].resize(sizeof(float) - bytes % sizeof(float));
  return files;
}

/// A load reads from front to back, and keeps everything up to the last `files/` tensor in memory.
/// The two tensors that it needs early, to prepare the head, go in that part.
int rank_in_file(const TensorHeader& tensor) {
  if (tensor.name == "ln_f.weight" || tensor.type == formats::Type::i32) return 0;
  if (tensor.name.starts_with(formats::converted::file_prefix)) return 1;
  return tensor.shape.size() == 1 && tensor.type == formats::Type::f32 ? 2
         : tensor.name == "wpe.weight"                                 ? 3
                                                                       : 4;
}

std::uint64_t write_file(const formats::Checkpoint& model, const text::Language& language,
                         const fs::path& output, const std::function<void(double)>& progress) {
  const Precision precision = model.precision;
  const std::map<std::string, std::string> files = files_of(model, language);
  const std::vector<Part> parts = parts_of(model.weights);

  std::vector<TensorHeader> tensors;
  for (const Part& part : parts) {
    for (TensorHeader& tensor : tensors_of(part, precision)) tensors.push_back(std::move(tensor));
  }
  for (const auto& [name, content] : files)
    tensors.push_back({name, formats::Type::u8, {std::ssize(content)}});
  std::ranges::stable_sort(tensors, {}, rank_in_file);

  Writer writer(output, precision, std::move(tensors));
  for (const auto& [name, content] : files)
    writer.append_bytes(name, std::as_bytes(std::span(content)));
  model.read_checked(progress, [&](const std::function<void(double)>& reading) {
    for (const Part& part : parts) {
      write_part(part, precision, writer, [&] { reading(writer.share_done()); });
    }
  });
  return writer.finish();
}

std::uint64_t convert(const fs::path& path, const fs::path& output, const Options& options) {
  StandardFloats mode;
  const auto progress = [&](double done) {
    if (!options.on_progress || mode.as_host([&] { return options.on_progress(done); })) return;
    fail(ErrorCode::cancelled, "the conversion was cancelled");
  };

  const formats::Checkpoint model(locate(path), options);
  check_replaceable(output, model);
  check_hides_nothing(output);
  check_name_is_free(output);
  const text::Language language = model.read_language();
  // The converted file has no place for such a rule, and would generate without it.
  if (!language.generation_refusal.empty()) {
    fail(ErrorCode::bad_model, "{}", language.generation_refusal);
  }
  const Log log(options.on_log);
  mode.as_host([&] { model.give_notices(language, log); });
  return write_file(model, language, output, progress);
}

}  // namespace
}  // namespace load

Result<std::uint64_t> convert(const std::filesystem::path& model,
                              const std::filesystem::path& output,
                              const Options& options) noexcept {
  return guarded([&] { return load::convert(model, output, options); });
}

Result<std::optional<Precision>> converted_precision(const std::filesystem::path& model) noexcept {
  return guarded([&] {
    const auto file = formats::ConvertedFile::open(locate(model));
    return file ? std::optional(file->precision()) : std::nullopt;
  });
}

Result<std::optional<std::string>> adapter_base(const std::filesystem::path& model) noexcept {
  return guarded([&] { return formats::base_asked_for(locate(model)); });
}

}  // namespace gpt2
