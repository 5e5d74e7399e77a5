// spiece.model, through the SentencePiece library. A build without it refuses the file by name.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "text/lexicon.hpp"

namespace gpt2::text {

/// Adds what the files beside the model say. `end_of_text` is the model's own, or empty.
using PieceCompleter = std::function<void(Lexicon& lexicon, const AddedTokens::Finder& find_piece,
                                          std::string_view end_of_text)>;

/// `model` holds the bytes of `file`. If `complete` is set, the lexicon starts empty: it gets the
/// pieces, and then `complete` adds the rest. Otherwise the lexicon is already full.
std::unique_ptr<Codec> make_sentencepiece(std::string model, std::string_view file,
                                          Lexicon&& lexicon, const PieceCompleter& complete);

}  // namespace gpt2::text
