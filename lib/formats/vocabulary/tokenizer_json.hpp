#pragma once

#include "formats/files/source.hpp"
#include "text/bpe.hpp"

namespace gpt2::formats {

/// Reads tokenizer.json. Refuses by name whatever would make it other than GPT-2's kind of BPE.
void read_tokenizer_json(const Source& file, text::Bpe& bpe);

}  // namespace gpt2::formats
