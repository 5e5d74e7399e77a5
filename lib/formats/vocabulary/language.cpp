// The part of a checkpoint that is about text: its vocabulary, and the tokens that start and end.
#include <filesystem>

#include "base/failure.hpp"
#include "base/units.hpp"
#include "formats/checkpoint.hpp"
#include "formats/companions.hpp"
#include "formats/files/disk.hpp"
#include "formats/files/files.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"

namespace gpt2::formats {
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

}  // namespace

void Checkpoint::choose_vocabulary(const Options& options,
                                   const std::function<std::shared_ptr<const Folder>()>& find_own) {
  const bool named = !options.tokenizer.empty();
  vocabulary_folder = named ? find_vocabulary(locate(options.tokenizer)) : find_own();
  foreign_vocabulary = named && !same_place(*vocabulary_folder, *folder);
}

std::uint64_t Checkpoint::language_memory_bound() const {
  return codec_memory_bound(*vocabulary_folder);
}

text::Language Checkpoint::read_language(const Folder& from) const {
  std::unique_ptr<text::Codec> codec = load_codec(from);
  tokens_in_use_ = codec->size();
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

void Checkpoint::log_language(const text::Language& language, const Log& log) const {
  const text::Codec& codec = *language.codec;
  if (codec.size() + usual_padding < config.shape.vocabulary) {
    log(LogLevel::warning,
        "the vocabulary in {} has {} tokens, and the model {}; check that they belong together",
        vocabulary_folder->name(), codec.size(), config.shape.vocabulary);
  }
}

std::shared_ptr<const Folder> find_vocabulary(const Location& location) {
  const bool beside = has_vocabulary(*location.folder);
  try {
    if (auto converted = ConvertedFile::open(location)) return converted;
  } catch (const Failure&) {
    // A folder's own vocabulary serves even while its weights are missing or broken.
    if (!beside || !location.file.empty()) throw;
  }
  if (beside) return location.folder;
  if (const auto adapter = open_adapter(location)) {
    const Location base = find_base(adapter->config, location.folder, {});
    if (base.folder != location.folder)
      return adapter_vocabulary(location.folder, [&] { return find_vocabulary(base); });
  }
  StateDict state_dict;
  try {
    state_dict = open_state_dict(location, Need::shapes);
  } catch (const Failure&) {
    return location.folder;  // What is wanted is a vocabulary, so the error should be about that.
  }
  std::vector<std::string> notices;
  return Companions(location.folder, state_dict, notices).vocabulary();
}

text::Language read_language(const Location& location) {
  auto codec = load_codec(*find_vocabulary(location));
  const auto start = codec->start_of_text();
  const auto end = codec->end_of_text();
  return language_of(std::move(codec), start, end);
}

}  // namespace gpt2::formats
