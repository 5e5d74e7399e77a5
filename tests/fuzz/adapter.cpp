// An adapter's config, its regular expressions and its tensors, with a base beside them.
#include "formats/encodings/pattern.hpp"
#include "fuzz/harness.hpp"

void gpt2::fuzz::run(std::string_view input) {
  formats::full_match(input.substr(0, input.find('\n')), "transformer.h.11.attn.c_attn");
  open_model({folder_of(unpack(input))});
}
