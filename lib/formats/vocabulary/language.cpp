// The part of a checkpoint that is about text: its vocabulary, and the tokens that start and end.
#include <algorithm>
#include <filesystem>
#include <optional>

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

/// The tokens with a text that lie beyond an embedding of so many rows.
struct Excess {
  int tokens = 0;
  int added_tokens = 0;
  Token first = 0;
};

Excess excess_of(const text::Codec& codec, int rows) {
  Excess excess;
  for (Token token = codec.size() - 1; token >= rows; --token) {
    if (codec.bytes(token).empty()) continue;
    ++excess.tokens;
    excess.first = token;
  }
  if (codec.lexicon() == nullptr) return excess;
  codec.lexicon()->added.list([&](std::string_view /*text*/, const auto& token) {
    excess.added_tokens += int{token.id >= rows};
  });
  return excess;
}

}  // namespace

void Checkpoint::choose_vocabulary(const Options& options,
                                   const std::function<std::shared_ptr<const Folder>()>& find_own) {
  const bool named = !options.tokenizer.empty();
  vocabulary_folder = named ? find_vocabulary(locate(options.tokenizer)) : find_own();
  foreign_vocabulary = named && !same_place(*vocabulary_folder, *folder);
}

const TokenizerFiles& Checkpoint::tokenizer_files() const {
  if (!tokenizer_files_) tokenizer_files_ = std::make_shared<TokenizerFiles>(*vocabulary_folder);
  return *tokenizer_files_;
}

std::uint64_t Checkpoint::language_memory_bound() const {
  // The configs are walked before the tokenizer's tables are made.
  constexpr std::uint64_t configs_bytes = json::walk_bytes + (64 << 10);
  return std::max(tokenizer_files().memory_bound(), configs_bytes);
}

text::Language Checkpoint::read_language() const {
  const int rows = config.shape.vocabulary;
  text::Language language = settle_language(tokenizer_files(), *folder, rows);
  const text::Codec& codec = *language.codec;
  tokens_in_use_ = codec.size();
  const auto mismatch = [&](std::string_view otherwise) {
    fail(ErrorCode::bad_model,
         "the vocabulary in {} has {} tokens, but {} sets vocab_size to {}; take both from the "
         "same model{}",
         vocabulary_folder->name(), codec.size(), config.name, rows, otherwise);
  };
  // People often add a token, such as one for padding, and leave the embedding as it is.
  const Excess excess = excess_of(codec, rows);
  if (excess.tokens > excess.added_tokens) mismatch("");
  if (codec.lexicon() == nullptr && !fits_characters(rows, codec.size())) mismatch("");
  if (foreign_vocabulary && is_gpt2_vocabulary(rows) && 10 * codec.size() < rows) {
    mismatch(", or if they are, put the vocabulary beside the weights");
  }

  if (excess.tokens > 0) {
    language.notes.push_back(
        {LogLevel::info,
         fmt::format("the model's embedding has no row for the tokenizer's {} ({}){}; a text that "
                     "holds such a token is refused",
                     json::describe(codec.bytes(excess.first)), excess.first,
                     excess.tokens > 1 ? fmt::format(" and {} more", excess.tokens - 1) : "")});
  }
  if (codec.size() + usual_padding < rows) {
    language.notes.push_back(
        {LogLevel::warning, fmt::format("the vocabulary in {} has {} tokens, and the model {}; "
                                        "check that they belong together",
                                        vocabulary_folder->name(), codec.size(), rows)});
  }
  return language;
}

std::shared_ptr<const Folder> find_vocabulary(const Location& location,
                                              const std::filesystem::path& chosen_base) {
  if (auto named = with_named_tokenizer(location)) return named;
  const bool beside = has_vocabulary(*location.folder);
  try {
    if (auto converted = ConvertedFile::open(location)) return converted;
  } catch (const Failure&) {
    // A folder's own vocabulary serves even while its weights are missing or broken.
    if (!beside || !location.file.empty()) throw;
  }
  if (beside) return location.folder;
  if (const auto adapter = open_adapter(location)) {
    const Location base = find_base(adapter->config, location.folder, chosen_base);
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

text::Language read_language(const Location& location, const std::filesystem::path& chosen_base) {
  const std::shared_ptr<const Folder> vocabulary = find_vocabulary(location, chosen_base);
  const TokenizerFiles files(*vocabulary);
  if (dynamic_cast<const ConvertedFile*>(vocabulary.get()) != nullptr) {
    return settle_language(files, *vocabulary, std::nullopt);
  }
  std::shared_ptr<const Folder> model = location.folder;
  std::optional<int> rows;
  try {
    if (const auto adapter = open_adapter(location)) {
      rows = model::max_count;  // An adapter may have a larger embedding than its base.
      model = overlay(model, find_base(adapter->config, model, chosen_base).folder);
    }
  } catch (const Failure&) {
    // An adapter's own vocabulary serves even while its base is missing.
  }
  return settle_language(files, *model, rows);
}

}  // namespace gpt2::formats
