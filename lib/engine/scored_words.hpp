// Divides a scored text into words. A token belongs to the first word that ends after it starts.
#pragma once

#include <cstddef>
#include <string>

#include "gpt2/request.hpp"
#include "sampling/encoder.hpp"

namespace gpt2::engine {

/// The text that the request's `word_list` makes up. After a context, it starts with the separator.
std::string join_word_list(const ScoreRequest& request);

/// Each fills `Scores::words`, from the token `first` on, and leaves out their surprisals.
void find_words(Scores& scores, std::size_t first, bool split_punctuation);
/// Fails as `invalid_input` if the tokens do not spell the listed words.
void find_listed_words(Scores& scores, std::size_t first, const ScoreRequest& request,
                       const sampling::Encoder& encoder);

}  // namespace gpt2::engine
