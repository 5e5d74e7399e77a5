#include "gpt2/convert.hpp"

#include <algorithm>
#include <map>

#include "base/failure.hpp"
#include "base/float_mode.hpp"
#include "base/log.hpp"
#include "formats/checkpoint.hpp"
#include "formats/files/disk.hpp"
#include "formats/files/files.hpp"
#include "formats/vocabulary/bpe_table.hpp"
#include "formats/vocabulary/characters.hpp"
#include "formats/weights/choose.hpp"
#include "formats/weights/converted_file.hpp"
#include "formats/weights/converted_format.hpp"
#include "load/convert/parts.hpp"

namespace gpt2 {
namespace load {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::unique_ptr<Source>>;

constexpr std::size_t copy_bytes = 256 << 10;

/// Keeps each file that is found in it, so that any kind of tokenizer takes along what it reads.
class Recorder final : public Folder {
 public:
  Recorder(const Folder& folder, Files& found) : folder_(folder), found_(found) {}

  const std::string& name() const override { return folder_.name(); }
  std::unique_ptr<Source> find(std::string_view file) const override {
    if (auto source = folder_.find(file)) found_[std::string(file)] = std::move(source);
    return folder_.find(file);
  }

 private:
  const Folder& folder_;
  Files& found_;
};

std::string_view name_of(model::Activation activation) {
  if (activation == model::Activation::relu) return "relu";
  return activation == model::Activation::gelu_erf ? "gelu" : "gelu_new";
}

/// In Hugging Face's form, whatever form the source's had.
std::string config_json(const model::Config& config) {
  const auto token = [](std::optional<std::int64_t> id) {
    return id ? fmt::to_string(*id) : "null";
  };
  const ModelShape& shape = config.shape;
  return fmt::format(
      R"({{"model_type":"gpt2","n_layer":{},"n_head":{},"n_embd":{},"n_inner":{},"vocab_size":{},)"
      R"("n_positions":{},"activation_function":"{}","layer_norm_epsilon":{},)"
      R"("scale_attn_weights":{},"scale_attn_by_inverse_layer_idx":{},"tie_word_embeddings":{},)"
      R"("bos_token_id":{},"eos_token_id":{}}})",
      shape.layers, shape.heads, shape.width, shape.inner_width, shape.vocabulary, shape.positions,
      name_of(config.activation), double{config.epsilon}, config.scale_by_head_size,
      config.scale_by_layer, config.tied_head, token(config.first_token), token(config.last_token));
}

/// Any file that a source needs is refused here: it is the converted source itself, or no converted
/// file.
void check_replaceable(const fs::path& output, const formats::Checkpoint& model,
                       const Options& options) {
  std::error_code ignored;
  if (!output.has_filename() || fs::is_directory(output, ignored)) {
    fail(ErrorCode::invalid_input, "the output '{}' is no file's name; give one such as {}",
         text_of(output), text_of(output / "converted.safetensors"));
  }
  if (!fs::exists(output, ignored)) return;
  if (fs::equivalent(output, path_of(model.state_dict.name), ignored) ||
      fs::equivalent(output, options.tokenizer, ignored)) {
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

Entry file_entry(std::string_view file, std::uint64_t size) {
  return {tensor_name(file), formats::Type::u8, {static_cast<std::int64_t>(size)}};
}

void copy_file(std::string_view file, const Source& source, Writer& writer) {
  std::vector<std::byte> buffer;
  for (std::uint64_t done = 0; done < source.size(); done += buffer.size()) {
    buffer.resize(std::min<std::uint64_t>(copy_bytes, source.size() - done));
    source.read(done, buffer);
    writer.append(tensor_name(file), buffer);
  }
}

/// `files` are those that `codec` was read from.
std::uint64_t write_file(const formats::Checkpoint& model, const text::Codec& codec, Files files,
                         const fs::path& output, Precision precision,
                         const std::function<void(double)>& progress) {
  std::map<std::string_view, std::string> texts = {{"config.json", config_json(model.config)}};
  if (codec.is_characters()) {
    texts[formats::character_table_name] = formats::character_table(codec);
    files.clear();
  } else if (codec.bpe() != nullptr) {
    texts[formats::bpe_table_name] = formats::write_bpe_table(*codec.bpe());
    files.clear();
  }
  const std::vector<Part> parts = parts_of(model.weights);

  std::vector<Entry> entries;
  for (const Part& part : parts) {
    for (Entry& entry : entries_of(part, precision)) entries.push_back(std::move(entry));
  }
  for (const auto& [file, text] : texts) entries.push_back(file_entry(file, text.size()));
  for (const auto& [file, source] : files) entries.push_back(file_entry(file, source->size()));

  Writer writer(output, precision, std::move(entries));
  for (const auto& [file, text] : texts) {
    writer.append_bytes(tensor_name(file), std::as_bytes(std::span(text)));
  }
  for (const auto& [file, source] : files) copy_file(file, *source, writer);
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
  check_replaceable(output, model, options);
  check_hides_nothing(output);
  Files files;
  const text::Language language = model.read_language(Recorder(*model.vocabulary_folder, files));
  const Log log(options.on_log);
  mode.as_host([&] { model.give_notices(language, log); });
  return write_file(model, *language.codec, std::move(files), output, model.precision, progress);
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

}  // namespace gpt2
