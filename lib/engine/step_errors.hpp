#pragma once

#include "gpt2/result.hpp"

namespace gpt2::engine {

/// `step` may not allocate, so what can go wrong in it is written beforehand.
struct StepErrors {
  Error overflow = {ErrorCode::bad_model,
                    "the model's activations overflowed; its training may have diverged, so use "
                    "an earlier checkpoint"};
  Error no_token_left = {ErrorCode::invalid_input,
                         "the request's controls allow no next token; loosen its bans, biases or "
                         "no_repeat_ngram"};
  Error callback_threw = {ErrorCode::internal, "the request's on_logits threw an exception"};
};

}  // namespace gpt2::engine
