// bpe.bin: a byte-level BPE as a converted file holds it. It loads many times faster than JSON.
// docs/convert.md has the layout, which is part of that format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/files/source.hpp"
#include "text/bpe.hpp"

namespace gpt2::formats {

inline constexpr std::string_view bpe_table_name = "bpe.bin";

std::string write_bpe_table(const text::Bpe& bpe);

/// Fails as `bad_model`. The result is ready for `make_codec`.
text::Bpe read_bpe_table(const Source& file);
/// The most that `read_bpe_table` holds.
std::uint64_t bpe_table_memory_bound(const Source& file);

}  // namespace gpt2::formats
