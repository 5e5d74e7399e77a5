#pragma once

#include <ostream>

namespace gpt2::test {

/// A byte-level BPE of `size` tokens: GPT-2's own first 256, merges of letters, `<|endoftext|>`.
void write_vocabulary(int size, std::ostream& vocab_json, std::ostream& merges_txt);

}  // namespace gpt2::test
