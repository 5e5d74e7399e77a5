// spiece.model, through the SentencePiece library. A build without it refuses the file by name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "text/codec.hpp"
#include "text/lexicon.hpp"

namespace gpt2::text {

/// `lexicon` is empty, with room for the pieces. Once they are in it, `read_settings` adds what the
/// files beside the model say.
std::unique_ptr<Codec> load_sentencepiece(std::string model, std::string_view file,
                                          Lexicon&& lexicon,
                                          const std::function<void(Lexicon&)>& read_settings);

}  // namespace gpt2::text
