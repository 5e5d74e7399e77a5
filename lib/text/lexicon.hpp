#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "text/added_tokens.hpp"
#include "text/codec.hpp"
#include "text/merges.hpp"
#include "text/recipe.hpp"
#include "text/vocabulary.hpp"

namespace gpt2::text {

/// A tokenizer of subwords as data. Its tables never grow: they refuse what would overfill them.
struct Lexicon {
  struct Capacity {
    Vocabulary::Capacity vocabulary;
    std::size_t merges = 0;
    AddedTokens::Capacity added;
  };

  static std::uint64_t memory_bytes(const Capacity& capacity);
  Lexicon(Recipe how, const Capacity& capacity);

  /// Call once, when the tables are whole and the added tokens are settled.
  void finish();

  Recipe recipe;
  Vocabulary vocabulary;
  Merges merges;
  AddedTokens added;
  Token unknown = no_token;  ///< Stands in for what has no token.
  std::array<Token, 256> byte_tokens = {};
};

/// What all such tokenizers do alike: match added tokens, normalize, and match added tokens again.
class SubwordCodec : public Codec {
 public:
  explicit SubwordCodec(Lexicon lexicon) : lexicon_(std::move(lexicon)) {}

  void encode(std::string_view text, EncodeOptions options, std::vector<Token>& tokens) const final;
  std::string_view bytes(Token token) const noexcept override {
    return lexicon_.vocabulary.bytes(token);
  }
  int size() const noexcept final { return lexicon_.vocabulary.size(); }
  const Lexicon* lexicon() const noexcept final { return &lexicon_; }

 private:
  /// `text` is normalized, holds no added token, and is not empty.
  virtual void encode_plain(std::string_view text, bool starts_text,
                            std::vector<Token>& tokens) const = 0;

  Lexicon lexicon_;
};

/// Text that has no token, and no unknown one to stand in, fails to encode as `invalid_input`.
std::unique_ptr<Codec> make_bpe(Lexicon lexicon);
std::unique_ptr<Codec> make_wordpiece(Lexicon lexicon);

}  // namespace gpt2::text
