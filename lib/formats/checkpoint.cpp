#include "formats/checkpoint.hpp"

#include <filesystem>

#include "base/failure.hpp"
#include "base/units.hpp"
#include "formats/adapter/peft.hpp"
#include "formats/companions.hpp"
#include "formats/config.hpp"
#include "formats/files/disk.hpp"
#include "formats/files/files.hpp"
#include "formats/files/host_files.hpp"
#include "formats/weights/match.hpp"
#include "text/codec.hpp"

namespace gpt2 {
namespace formats {
namespace {

/// Vocabularies are padded to a round number. A larger gap is more likely a mix-up.
constexpr int usual_padding = 1024;

/// nanoGPT gives a model as many tokens as its data has characters, that padded, or its default.
bool fits_characters(int vocabulary, int characters) {
  return vocabulary == characters || vocabulary == round_up(characters, 64) ||
         vocabulary == padded_gpt2_vocabulary;
}

bool same_place(const Folder& a, const Folder& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(path_of(a.name()), path_of(b.name()), ignored);
}

text::Language language_of(std::unique_ptr<text::Codec> codec, std::optional<Token> start,
                           std::optional<Token> end) {
  text::Language language{.codec = std::move(codec), .start_token = start};
  if (end) language.end_tokens.push_back(*end);
  return language;
}

std::shared_ptr<const text::Language> read_language_alone(const Location& location) {
  auto codec = text::load_codec(*find_vocabulary(location));
  const auto start = codec->start_of_text();
  const auto end = codec->end_of_text();
  return std::make_shared<text::Language>(language_of(std::move(codec), start, end));
}

}  // namespace

Checkpoint::Checkpoint(const Location& location, const Options& options)
    : converted(ConvertedFile::open(location)), folder(converted ? converted : location.folder) {
  if (const auto base = base_asked_for(location); base && options.base.empty()) {
    fail(ErrorCode::no_base, "{} is an adapter for {}; set `base` to that model's folder",
         folder->name(), *base);
  }
  // First, since another architecture's tensors would only give a less useful error.
  require_gpt2(*folder);
  state_dict = open_state_dict(converted ? Location{folder} : location);
  state_dict.quantized = converted && converted->precision() == Precision::int8;
  if (!state_dict.notice.empty()) notices.push_back(state_dict.notice);

  const Companions companions(folder, state_dict, notices);
  config = companions.config();
  if (config.tied_head && has_own_head(state_dict, config)) {
    config.tied_head = false;
    notices.push_back(fmt::format(
        "using the lm_head.weight in {}, which differs from wte.weight, though {} ties them",
        state_dict.name, config.name));
  }
  stages = forward_pass(config, find_weights(state_dict, config));
  auto vocabulary =
      options.tokenizer.empty() ? nullptr : find_vocabulary(locate(options.tokenizer));
  foreign_vocabulary = vocabulary && !same_place(*vocabulary, *folder);
  vocabulary_folder = vocabulary ? std::move(vocabulary) : companions.vocabulary();

  precision = options.precision;
  if (precision == Precision::automatic) {
    precision = runs_at(Precision::int8) ? Precision::int8 : converted->precision();
  }
  if (converted) converted->require(precision);
}

text::Language Checkpoint::read_language(const Folder& from) const {
  std::unique_ptr<text::Codec> codec = text::load_codec(from);
  const int size = config.shape.vocabulary;
  const auto mismatch = [&](std::string_view otherwise) {
    fail(ErrorCode::bad_model,
         "the vocabulary in {} has {} tokens, but {} sets vocab_size to {}; take both from the "
         "same model{}",
         from.name(), codec->size(), config.name, size, otherwise);
  };
  if (codec->size() > size) mismatch("");
  if (codec->is_characters() && !fits_characters(size, codec->size())) mismatch("");
  if (foreign_vocabulary && is_gpt2_vocabulary(size) && 10 * codec->size() < size) {
    mismatch(", or if they are, put the vocabulary beside the weights");
  }
  // A model with a vocabulary of its own often keeps GPT-2's 50256 in its config.
  const auto known = [&](std::optional<std::int64_t> token, std::optional<Token> otherwise) {
    const bool valid = token && *token >= 0 && *token < codec->size();
    return valid ? std::optional(static_cast<Token>(*token)) : otherwise;
  };
  const auto start = known(config.first_token, codec->start_of_text());
  const auto end = known(config.last_token, codec->end_of_text());
  return language_of(std::move(codec), start, end);
}

void Checkpoint::give_notices(const text::Language& language, const Log& log) const {
  const text::Codec& codec = *language.codec;
  for (const std::string& notice : notices) log(LogLevel::info, "{}", notice);
  if (codec.size() + usual_padding < config.shape.vocabulary) {
    log(LogLevel::warning,
        "the vocabulary in {} has {} tokens, and the model {}; check that they belong together",
        vocabulary_folder->name(), codec.size(), config.shape.vocabulary);
  }
}

void Checkpoint::read_checked(const Progress& progress,
                              const std::function<void(const Progress&)>& read) const {
  const double checking = state_dict.has_checksums() ? 0.5 : 0;
  state_dict.verify([&](double done) { progress(checking * done); });
  try {
    read([&](double done) { progress(checking + (1 - checking) * done); });
  } catch (const Failure& failure) {
    // A wrong value is more likely damage than the training's fault.
    if (converted && failure.error().code == ErrorCode::bad_model) converted->verify();
    throw;
  }
  if (converted) converted->verify();
}

std::uint64_t Checkpoint::memory_bytes() const {
  return state_dict.memory_bytes() + 3 * stages.capacity() * sizeof(model::Stage) +
         (converted ? converted->memory_bytes() : 0);
}

std::shared_ptr<const Folder> find_vocabulary(const Location& location) {
  const bool beside = text::has_vocabulary(*location.folder);
  try {
    if (auto converted = ConvertedFile::open(location)) return converted;
  } catch (const Failure&) {
    // A folder's own vocabulary serves even while its weights are missing or broken.
    if (!beside || !location.file.empty()) throw;
  }
  if (beside) return location.folder;
  StateDict state_dict;
  try {
    state_dict = open_state_dict(location, Need::shapes);
  } catch (const Failure&) {
    return location.folder;  // What is wanted is a vocabulary, so the error should be about that.
  }
  std::vector<std::string> notices;
  return Companions(location.folder, state_dict, notices).vocabulary();
}

}  // namespace formats

// Here, since where a vocabulary lies depends on the checkpoint's format.
Result<Tokenizer> Tokenizer::open(const std::filesystem::path& path) noexcept {
  return guarded([&] { return Tokenizer(formats::read_language_alone(locate(path))); });
}

Result<Tokenizer> Tokenizer::open(std::span<const ModelFile> model) noexcept {
  return guarded([&] { return Tokenizer(formats::read_language_alone(locate(model))); });
}

}  // namespace gpt2
