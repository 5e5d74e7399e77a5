// spiece.model, through the SentencePiece library. A build without it refuses the file by name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "formats/files/source.hpp"
#include "text/codec.hpp"
#include "text/lexicon.hpp"

namespace gpt2::text {

/// What a spiece.model will take, learnt without the library.
struct PieceCensus {
  std::size_t pieces = 0;
  std::size_t text_bytes = 0;       ///< At least that of all pieces.
  std::uint64_t library_bytes = 0;  ///< The most that the library holds while it loads the file.
};

/// Fails as `bad_model` on a file that is no such model, is cut off, or is beyond the limits.
PieceCensus count_pieces(const Source& file);

/// `lexicon` is empty, with room for the pieces. Once they are in it, `read_settings` adds what the
/// files beside the model say.
std::unique_ptr<Codec> load_sentencepiece(const Source& file, const PieceCensus& census,
                                          Lexicon&& lexicon,
                                          const std::function<void(Lexicon&)>& read_settings);

}  // namespace gpt2::text
