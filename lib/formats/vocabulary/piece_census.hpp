#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "formats/files/source.hpp"

namespace gpt2::formats {

/// What a spiece.model will take, learnt without the library.
struct PieceCensus {
  std::size_t pieces = 0;
  std::size_t text_bytes = 0;       ///< At least that of all pieces.
  std::uint64_t library_bytes = 0;  ///< The most that the library holds while it loads the file.
};

/// Fails as `bad_model` on a file that is no such model, is cut off, or is beyond the limits.
PieceCensus count_pieces(const Source& file);

/// The whole file, once it is known that the memory for the library is there.
std::string read_pieces(const Source& file, const PieceCensus& census);

}  // namespace gpt2::formats
