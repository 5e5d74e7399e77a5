// Byte-pair encoding, which starts from a word's bytes as in GPT-2, or from its characters.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "base/failure.hpp"
#include "text/lexicon.hpp"
#include "text/normalizer.hpp"
#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::text {
namespace {

/// Where the tokens of a word already lie in the output. Most words of a text are repeats, and a
/// word's tokens depend on its bytes alone, so copying them is exact for any vocabulary.
struct SeenWord {
  const char* start = nullptr;
  std::uint32_t first_token = 0;
  std::uint16_t bytes = 0;
  std::uint16_t tokens = 0;
};

constexpr std::size_t max_seen_words = 1 << 15;

/// Quicker than `std::hash` on short words. A collision only costs a second merge.
std::size_t hash_of(std::string_view word) {
  std::uint64_t hash = 0;
  for (const char byte : word) hash = hash * 257 + static_cast<unsigned char>(byte);
  return static_cast<std::size_t>(hash * 0x9E3779B97F4A7C15 >> 40U);
}

/// Appends the tokens of one word after another.
class WordEncoder {
 public:
  WordEncoder(const Lexicon& lexicon, std::vector<Token>& tokens)
      : lexicon_(lexicon), tokens_(tokens), merger_(lexicon.merges, tokens) {}

  /// Splits by GPT-2's pattern first.
  void encode_words(std::string_view text) {
    std::vector<SeenWord> seen_words(std::bit_ceil(std::min(text.size() / 4, max_seen_words)));
    while (!text.empty()) {
      const std::string_view word = text.substr(0, first_word_size(text));
      text.remove_prefix(word.size());

      SeenWord& seen = seen_words[hash_of(word) & (seen_words.size() - 1)];
      if (std::string_view(seen.start, seen.bytes) == word) {
        const std::size_t end = std::size_t{seen.first_token} + seen.tokens;
        for (std::size_t i = seen.first_token; i < end; ++i) tokens_.push_back(tokens_[i]);
        continue;
      }
      const std::size_t first = tokens_.size();
      encode_bytes(word);
      if (!std::in_range<std::uint16_t>(word.size()) || !std::in_range<std::uint32_t>(first))
        continue;
      seen = {.start = word.data(),
              .first_token = static_cast<std::uint32_t>(first),
              .bytes = static_cast<std::uint16_t>(word.size()),
              .tokens = static_cast<std::uint16_t>(tokens_.size() - first)};
    }
  }

  void encode_bytes(std::string_view word) {
    if (takes_whole(word, [&] { return lexicon_.vocabulary.find_bytes(word); })) return;
    for (const char& byte : word) add(token_of(byte), {&byte, 1});
    end_word();
  }

  void encode_characters(std::string_view word) {
    if (takes_whole(word, [&] { return lexicon_.vocabulary.find(word); })) return;
    const auto has_token = [&](char byte) { return token_of(byte) != no_token; };
    while (!word.empty()) {
      const std::string_view character = word.substr(0, first_character(word).size);
      word.remove_prefix(character.size());
      const std::optional<Token> token = lexicon_.vocabulary.find(character);
      if (!token && lexicon_.recipe.byte_fallback && std::ranges::all_of(character, has_token)) {
        for (const char byte : character) add(token_of(byte), character);
      } else {
        add(token.value_or(no_token), character);
      }
    }
    end_word();
  }

 private:
  Token token_of(char byte) const { return lexicon_.byte_tokens[static_cast<unsigned char>(byte)]; }

  template <class Find>
  bool takes_whole(std::string_view word, Find find) {
    if (!lexicon_.recipe.ignore_merges || word.size() > max_token_bytes) return false;
    const std::optional<Token> token = find();
    if (token) tokens_.push_back(*token);
    return token.has_value();
  }

  void add(Token token, std::string_view text) {
    const bool follows_unknown = std::exchange(last_is_unknown_, token == no_token);
    if (token != no_token) return merger_.add(token);
    if (lexicon_.unknown == no_token) refuse(text);
    if (!follows_unknown || !lexicon_.recipe.fuse_unknown) merger_.add(lexicon_.unknown);
  }

  void end_word() {
    merger_.end_word();
    last_is_unknown_ = false;
  }

  [[noreturn]] static void refuse(std::string_view text) {
    const char32_t code = first_character(text).code;
    fail(ErrorCode::invalid_input,
         "the text holds {}, for which this model has neither a token nor an unk_token; leave that "
         "character out",
         code >= 0x80 ? fmt::format("U+{:04X}", std::uint32_t{code})
                      : fmt::format("the byte 0x{:02X}", static_cast<unsigned char>(text[0])));
  }

  const Lexicon& lexicon_;
  std::vector<Token>& tokens_;
  Merger merger_;
  bool last_is_unknown_ = false;
};

class ByteBpe final : public SubwordCodec {
 public:
  using SubwordCodec::SubwordCodec;

 private:
  void encode_plain(std::string_view text, bool starts_text,
                    std::vector<Token>& tokens) const override {
    const Recipe& recipe = lexicon()->recipe;
    WordEncoder encoder(*lexicon(), tokens);
    split_words(recipe, text, starts_text, [&](std::string_view part, bool first) {
      std::string spaced;
      if (wants_prefix_space(recipe, first) && !part.starts_with(' ')) {
        part = spaced.append(1, ' ').append(part);
      }
      if (recipe.splits_words) return encoder.encode_words(part);
      encoder.encode_bytes(part);
    });
  }
};

class MetaspaceBpe final : public SubwordCodec {
 public:
  explicit MetaspaceBpe(Lexicon tables) : SubwordCodec(std::move(tables)) {
    const Recipe& recipe = lexicon()->recipe;
    adds_space_ = recipe.prefix_space != Recipe::Prefix::none ||
                  std::ranges::count(recipe.normalizer, Normalization::Kind::prepend,
                                     &Normalization::kind) > 0;
  }

  std::string_view next_bytes(Token token, Spacing& spacing) const noexcept override {
    const std::string_view text = bytes(token);
    if (text.empty()) return text;
    const bool first = std::exchange(spacing.at_start, false);
    return text.substr(first && adds_space_ && text.front() == ' ' ? 1 : 0);
  }

 private:
  void encode_plain(std::string_view text, bool starts_text,
                    std::vector<Token>& tokens) const override {
    WordEncoder encoder(*lexicon(), tokens);
    split_words(lexicon()->recipe, text, starts_text,
                [&](std::string_view word, bool /*first*/) { encoder.encode_characters(word); });
  }

  bool adds_space_;
};

}  // namespace

std::unique_ptr<Codec> make_bpe(Lexicon lexicon) {
  if (lexicon.recipe.model == Recipe::Model::byte_bpe) {
    return std::make_unique<ByteBpe>(std::move(lexicon));
  }
  return std::make_unique<MetaspaceBpe>(std::move(lexicon));
}

}  // namespace gpt2::text
