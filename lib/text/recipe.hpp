// All that sets one tokenizer apart from another, besides its tables. A converted file stores the
// enumerators by number, so new ones go at the end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace gpt2::text {

/// One step of a normalizer, which rewrites a text before it is split.
struct Normalization {
  enum class Kind : std::uint8_t {
    nfc,
    nfd,
    nfkc,
    nfkd,
    lowercase,
    strip_marks,
    strip_nonspacing_marks,
    strip_left,
    strip_right,
    prepend,      ///< Puts `to` before the text.
    replace,      ///< Turns each `from` into `to`.
    isolate_han,  ///< Puts spaces around each Chinese character.
    clean_bert,   ///< These three drop control characters and make spaces plain, each by its list.
    clean_nmt,
    clean_gpt_sw3,
  };

  Kind kind;
  std::string from = {};
  std::string to = {};

  bool operator==(const Normalization&) const = default;
};

/// One step of a pre-tokenizer, which splits a text into words. No token spans two words.
enum class Split : std::uint8_t {
  at_spaces,    ///< Drops the spaces.
  words,        ///< `\w+|[^\w\s]+`
  punctuation,  ///< Each mark stands alone.
  numbers,      ///< Each run of digits stands alone.
  digits,       ///< Each digit stands alone.
  metaspace,    ///< Spells each space as `space_mark`.
};

struct Recipe {
  enum class Model : std::uint8_t { byte_bpe, metaspace_bpe, wordpiece, sentencepiece };
  /// Which stretches between added tokens get a space before them, if they have none.
  enum class Prefix : std::uint8_t { none, all, first };

  static constexpr std::size_t max_steps = 32;
  static constexpr std::size_t max_text_bytes = 64;
  /// WordPiece judges a word as a whole, so one must fit the margin of a window.
  static constexpr int max_word_characters = 500;

  Model model = Model::byte_bpe;
  std::vector<Normalization> normalizer = {};
  std::vector<Split> splits = {};
  /// These two belong to the byte-level or the Metaspace step, whichever the model has.
  Prefix prefix_space = Prefix::none;
  bool splits_words = true;

  bool split_special_tokens = false;  ///< Special tokens in a text are always plain text.
  bool fuse_unknown = false;          ///< BPE: a run of unknown characters is one token.
  bool byte_fallback = false;         ///< BPE: an unknown character becomes `<0xE2>` and the like.
  bool ignore_merges = false;         ///< BPE: a word that is a token stays whole.
  std::string continuation = "##";    ///< WordPiece: starts the spelling of a word's later pieces.
  int word_characters = 100;          ///< WordPiece: a longer word is unknown.

  bool operator==(const Recipe&) const = default;
};

}  // namespace gpt2::text
