#include "formats/vocabulary/tokenizer_files.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"
#include "formats/vocabulary/characters.hpp"
#include "formats/vocabulary/vocabulary_files.hpp"
#include "formats/weights/converted_file.hpp"
#include "text/sentencepiece.hpp"

namespace gpt2::formats {
namespace {

using TokenModel = text::Recipe::Model;

bool has_subwords(const Folder& folder) {
  constexpr std::array names = {"tokenizer.json", "vocab.json",   "merges.txt", "encoder.json",
                                "vocab.bpe",      "spiece.model", "vocab.txt"};
  return std::ranges::any_of(names, [&](const char* name) { return folder.find(name) != nullptr; });
}

[[noreturn]] void explain_missing_files(const Folder& folder) {
  for (const auto& [present, missing] :
       {std::pair("vocab.json", "merges.txt"), std::pair("merges.txt", "vocab.json"),
        std::pair("encoder.json", "vocab.bpe"), std::pair("vocab.bpe", "encoder.json")}) {
    if (folder.find(present)) {
      fail(ErrorCode::bad_model, "{} has {} but no {}; copy it there from the same model",
           folder.name(), present, missing);
    }
  }
  fail(ErrorCode::bad_model,
       "{} has no tokenizer: no tokenizer.json, no vocab.json with merges.txt, no encoder.json "
       "with vocab.bpe, no vocab.txt and no spiece.model; copy them there from the model that this "
       "one was trained from, or set `tokenizer`",
       folder.name());
}

std::string_view name_of_model(TokenModel model) {
  constexpr std::array names = {"byte-level BPE", "Metaspace BPE", "WordPiece", "SentencePiece"};
  return names[static_cast<std::size_t>(model)];
}

std::unique_ptr<text::Codec> make_codec(text::Lexicon lexicon) {
  if (lexicon.recipe.model == TokenModel::wordpiece)
    return text::make_wordpiece(std::move(lexicon));
  return text::make_bpe(std::move(lexicon));
}

}  // namespace

bool has_vocabulary(const Folder& folder) {
  return has_subwords(folder) || folder.find("meta.pkl") || folder.find(tokenizer_table_name) ||
         folder.find(bpe_table_name) || folder.find(character_table_name);
}

TokenizerFiles::TokenizerFiles(const Folder& folder) : folder_(folder) {
  for (const auto& [name, version] :
       {std::pair(tokenizer_table_name, 2), std::pair(bpe_table_name, 1)}) {
    if (auto file = table_ ? nullptr : find_tokenizer_file(folder, name))
      table_.emplace(std::move(file), version);
  }
  if (table_ && table_->recipe.model == TokenModel::sentencepiece) {
    pieces_ = find_tokenizer_file(folder, "spiece.model");
    if (!pieces_) fail(ErrorCode::bad_model, "{} needs a spiece.model beside it", table_->name());
    census_ = count_pieces(*pieces_);
  }
  if (table_) return;
  character_table_ = find_tokenizer_file(folder, character_table_name);
  if (!character_table_ && !has_subwords(folder))
    characters_ = find_tokenizer_file(folder, "meta.pkl");
  if (character_table_ || characters_) return;

  config_.emplace(folder, /*lenient=*/dynamic_cast<const ConvertedFile*>(&folder) != nullptr);
  find_subword_files();
  apply_config();
  measure();
}

void TokenizerFiles::find_subword_files() {
  TokenModel& model = pipeline_.recipe.model;
  auto pieces = find_tokenizer_file(folder_, "spiece.model");
  // transformers prefers this file too, so a folder whose files disagree gives the same ids there.
  if (auto whole = find_tokenizer_file(folder_, "tokenizer.json")) {
    pipeline_ = json_.emplace(std::move(whole), pieces != nullptr).pipeline;
    if (model != TokenModel::sentencepiece) return;
  }

  auto words = find_tokenizer_file(folder_, "vocab.txt");
  const bool wants_words = !json_ && words && config_->type == TokenizerClass::bert;
  for (const auto& [vocabulary, merges] :
       {std::pair("vocab.json", "merges.txt"), std::pair("encoder.json", "vocab.bpe")}) {
    if (json_ || wants_words || (vocabulary_ && merges_)) break;
    vocabulary_ = find_tokenizer_file(folder_, vocabulary);
    merges_ = find_tokenizer_file(folder_, merges);
  }
  const bool wants_pair =
      config_->type == TokenizerClass::gpt2 || config_->type == TokenizerClass::roberta;
  if (vocabulary_ && merges_ && (wants_pair || !pieces)) return;

  vocabulary_ = nullptr;
  merges_ = nullptr;
  if (pieces && !wants_words) {
    model = TokenModel::sentencepiece;
    pieces_ = std::move(pieces);
    census_ = count_pieces(*pieces_);
  } else if (words) {
    model = TokenModel::wordpiece;
    vocabulary_ = std::move(words);
  } else {
    explain_missing_files(folder_);
  }
}

void TokenizerFiles::apply_config() {
  text::Recipe& recipe = pipeline_.recipe;
  TokenizerClass& type = config_->type;
  const bool for_bytes = type == TokenizerClass::gpt2 || type == TokenizerClass::roberta;
  const bool for_pieces = type == TokenizerClass::sentencepiece || type == TokenizerClass::gpt_sw3;
  if ((for_bytes && recipe.model != TokenModel::byte_bpe) ||
      (for_pieces && recipe.model != TokenModel::sentencepiece) ||
      (type == TokenizerClass::bert && recipe.model != TokenModel::wordpiece)) {
    notes_.push_back(
        {LogLevel::info, fmt::format("{} holds {}, so the tokenizer_class beside it, which is for "
                                     "another kind, is not used",
                                     main_file().name(), name_of_model(recipe.model))});
    type = TokenizerClass::generic;
  }
  // Any vocabulary but a tokenizer.json needs a class. AutoTokenizer's default is GPT-2's.
  const bool is_open =
      type == TokenizerClass::unnamed || (type == TokenizerClass::generic && !json_);
  if (is_open && recipe.model == TokenModel::byte_bpe) type = TokenizerClass::gpt2;
  if (is_open && recipe.model == TokenModel::wordpiece && !json_) {
    type = TokenizerClass::bert;
    notes_.push_back(
        {LogLevel::info, fmt::format("reading {} as BertTokenizer does", main_file().name())});
  }
  config_->assume_roles(type, /*may_add=*/json_ || folder_.find("vocab.bpe") == nullptr);

  recipe.split_special_tokens = config_->split_special_tokens.value_or(false);
  if (recipe.model == TokenModel::byte_bpe) choose_prefix_space();
  if (type == TokenizerClass::bert) apply_bert_config();
  if (type == TokenizerClass::gpt_sw3) {
    recipe.normalizer = {{text::Normalization::Kind::clean_gpt_sw3},
                         {text::Normalization::Kind::nfc}};
  } else if (recipe.model == TokenModel::sentencepiece && config_->do_lower_case == true) {
    recipe.normalizer.push_back({text::Normalization::Kind::lowercase});
  }
}

/// BertTokenizer builds every step from its config, whatever a tokenizer.json says.
void TokenizerFiles::apply_bert_config() {
  text::Recipe bert{.model = TokenModel::wordpiece,
                    .splits = {text::Split::at_spaces, text::Split::punctuation},
                    .split_special_tokens = pipeline_.recipe.split_special_tokens};
  BertNormalizer{.isolate_han = config_->tokenize_chinese_chars.value_or(true),
                 .lowercase = config_->do_lower_case.value_or(true),
                 .strip_accents = config_->strip_accents}
      .append_to(bert.normalizer);
  if (json_ && bert != pipeline_.recipe) {
    notes_.push_back(
        {LogLevel::info, fmt::format("{} has other steps than BertTokenizer with do_lower_case {}; "
                                     "using the latter, as transformers does",
                                     main_file().name(), config_->do_lower_case.value_or(true))});
  }
  pipeline_.recipe = std::move(bert);
  pipeline_.unknown = config_->token(Role::unk);
}

/// GPT-2's class takes this setting from its config alone, and the generic class from its file.
void TokenizerFiles::choose_prefix_space() {
  text::Recipe::Prefix& prefix = pipeline_.recipe.prefix_space;
  const bool in_file = prefix == text::Recipe::Prefix::all;
  const bool generic = config_->type == TokenizerClass::generic;
  const bool in_config =
      config_->add_prefix_space.value_or(in_file && (generic || config_->name().empty()));
  const bool chosen = generic ? in_file : in_config;
  prefix = chosen ? text::Recipe::Prefix::all : text::Recipe::Prefix::none;
  if (!json_ || in_file == in_config) return;
  notes_.push_back(
      {LogLevel::info,
       fmt::format("add_prefix_space is {} in {} and {} by {}; using {}, as transformers does",
                   in_file, main_file().name(), in_config, config_->name(), chosen)});
}

void TokenizerFiles::measure() {
  // The divisors are the fewest bytes that an entry takes: `"ab":1234,` in a JSON file and `a b\n`
  // in merges. The spare entries are for the first ones, whose ids are shorter.
  const auto entries = [](std::size_t count) { return std::min(count + 1024, text::max_entries); };
  constexpr std::size_t spare_text_bytes = 16 << 10;
  text::Lexicon::Capacity needs = json_ ? json_->needs : text::Lexicon::Capacity{};
  if (vocabulary_) {
    const auto bytes = static_cast<std::size_t>(vocabulary_->size());
    needs.vocabulary = {.spellings = merges_ ? bytes / 10 : count_lines(*vocabulary_),
                        .text_bytes = bytes};
    needs.merges = merges_ ? static_cast<std::size_t>(merges_->size() / 4) : 0;
  }

  const std::size_t side_bytes = config_->file_bytes();
  const std::size_t added_bytes = needs.added.text_bytes + side_bytes + spare_text_bytes;
  const std::size_t mentions =
      entries(needs.added.mentions + side_bytes / 10 + census_.pieces / 16);
  const std::size_t spellings = pieces_ ? 0 : entries(needs.vocabulary.spellings);
  // Ids may have gaps: even the smallest vocabulary may keep GPT-2's own id for the end of a text.
  const std::size_t ids =
      std::clamp<std::size_t>(census_.pieces + spellings + mentions, 1 << 16, text::max_entries);
  // A normalizer adds a second text for some added tokens, which may be longer than the first.
  const std::size_t copies = pipeline_.recipe.normalizer.empty() ? 1 : 4;
  capacity_ = {
      .vocabulary = {.ids = ids,
                     .spellings = spellings,
                     .text_bytes = census_.text_bytes + needs.vocabulary.text_bytes + added_bytes},
      .merges = pieces_ ? 0 : entries(needs.merges),
      .added = {.mentions = mentions, .text_bytes = copies * added_bytes}};
}

std::uint64_t TokenizerFiles::memory_bound() const {
  // File names, messages, the codec itself and the few values that readers keep during a walk.
  // Reading a text file and checking the tables come between walks, and take less than one. The
  // settings of a tokenizer.json are gone before the tables are made, and take less than those.
  constexpr std::uint64_t other_bytes = 256 << 10;
  if (character_table_) return character_table_memory_bound(*character_table_);
  if (characters_) return characters_memory_bound(*characters_);
  if (table_) return census_.library_bytes + table_->memory_bound() + other_bytes / 4;
  return census_.library_bytes + text::Lexicon::memory_bytes(capacity_) + json::walk_bytes +
         other_bytes;
}

text::Language TokenizerFiles::read() const {
  text::Language language{.codec = nullptr, .notes = notes_};
  if (characters_ || character_table_) {
    language.codec =
        characters_ ? load_characters(*characters_) : load_character_table(*character_table_);
    // As in nanoGPT's own sampler.
    for (Token token = 0; token < language.codec->size(); ++token) {
      if (language.codec->bytes(token) == "\n") language.start_token = token;
    }
  } else {
    language.codec = read_subwords(language);
  }
  const text::Lexicon* lexicon = language.codec->lexicon();
  const std::string kind(lexicon != nullptr ? name_of_model(lexicon->recipe.model) : "characters");
  std::string from = table_ ? table_->name() : main_file().name();
  if (config_ && !config_->name().empty()) from += ", with the settings in " + config_->name();
  language.notes.push_back(
      {LogLevel::debug, fmt::format("the tokenizer has {} tokens of {} from {}",
                                    language.codec->size(), kind, from)});
  return language;
}

std::unique_ptr<text::Codec> TokenizerFiles::read_subwords(text::Language& language) const {
  text::Lexicon lexicon =
      table_ ? table_->read(language) : text::Lexicon(pipeline_.recipe, capacity_);
  if (pieces_) {
    text::PieceCompleter completer;
    if (!table_) {
      completer = [&](text::Lexicon& tables, const auto& find_piece, std::string_view own_end) {
        complete(tables, find_piece, own_end, language);
      };
    }
    return text::make_sentencepiece(read_pieces(*pieces_, census_), pieces_->name(),
                                    std::move(lexicon), completer);
  }
  if (merges_) {
    read_vocabulary(*vocabulary_, lexicon);
    read_merges(*merges_, *vocabulary_, lexicon);
  } else if (vocabulary_) {
    read_wordpieces(*vocabulary_, lexicon);
  }
  if (!table_) complete(lexicon, {}, {}, language);
  return make_codec(std::move(lexicon));
}

/// Reads the rest of the tables, and finds the ids of the tokens that have a role.
void TokenizerFiles::complete(text::Lexicon& lexicon, const text::AddedTokens::Finder& find_piece,
                              std::string_view own_end, text::Language& language) const {
  if (json_) json_->fill(lexicon);
  config_->mention_tokens(lexicon.added);
  lexicon.added.settle(lexicon.vocabulary, folder_.name(), find_piece);
  if (lexicon.recipe.model == TokenModel::byte_bpe) {
    check_complete(main_file(), merges_ ? *merges_ : main_file(), lexicon);
  }

  const auto first_of = [&](std::initializer_list<std::string_view> texts) {
    std::optional<Token> token;
    for (const std::string_view text : texts) token = token ? token : lexicon.added.find(text);
    return token;
  };
  const auto with_role = [&](Role role) { return lexicon.added.find(config_->token(role)); };
  const auto list_of = [](std::optional<Token> token) {
    return std::vector<Token>(int{token.has_value()}, token.value_or(0));
  };

  language.prefix = pipeline_.prefix;
  language.suffix = pipeline_.suffix;
  if (config_->type == TokenizerClass::bert || config_->type == TokenizerClass::roberta) {
    language.prefix = list_of(with_role(Role::cls));
    language.suffix = list_of(with_role(Role::sep));
  } else if (!json_) {
    if (config_->add_bos_token == true) language.prefix = list_of(with_role(Role::bos));
    if (config_->add_eos_token == true) language.suffix = list_of(with_role(Role::eos));
  } else if (config_->add_bos_token == language.prefix.empty() ||
             config_->add_eos_token == language.suffix.empty()) {
    language.notes.push_back(
        {LogLevel::info, fmt::format("add_bos_token or add_eos_token in {} disagrees with the "
                                     "post_processor in {}; using the latter, as transformers does",
                                     config_->name(), json_->file().name())});
  }
  for (const auto* affix : {&language.prefix, &language.suffix}) {
    for (const Token token : *affix) {
      if (!lexicon.vocabulary.bytes(token).empty()) continue;
      fail(ErrorCode::bad_model, "{} puts the token {} around each text, but does not have it",
           main_file().name(), token);
    }
  }

  // A tokenizer.json names no roles, so its special tokens are known by their usual spellings.
  language.start_token = with_role(Role::bos);
  if (!language.start_token && !language.prefix.empty()) language.start_token = language.prefix[0];
  auto end = first_of({config_->token(Role::eos), own_end, config_->token(Role::sep),
                       "<|endoftext|>", "</s>", "[SEP]"});
  language.end_tokens = list_of(end ? end : lexicon.vocabulary.find("<|endoftext|>"));

  const std::string& unknown = pipeline_.unknown.empty() && config_->states(Role::unk)
                                   ? config_->token(Role::unk)
                                   : pipeline_.unknown;
  lexicon.unknown = lexicon.added.find(unknown).value_or(
      lexicon.vocabulary.find(unknown).value_or(text::no_token));
  lexicon.finish();
}

const Source& TokenizerFiles::main_file() const {
  for (const auto* file : {&pieces_, &vocabulary_, &characters_, &character_table_}) {
    if (*file) return **file;
  }
  return json_->file();
}

}  // namespace gpt2::formats
