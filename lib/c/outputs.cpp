#include "c/outputs.hpp"

#include <cstddef>
#include <string>

namespace gpt2::c {
namespace {

/// In C, 0 is no error and no finish.
template <class Enum>
constexpr std::int32_t code_of(Enum value) {
  return static_cast<std::int32_t>(value) + 1;
}

static_assert(GPT2_ERROR_INVALID_INPUT == code_of(ErrorCode::invalid_input) &&
              GPT2_ERROR_BAD_MODEL == code_of(ErrorCode::bad_model) &&
              GPT2_ERROR_OUT_OF_MEMORY == code_of(ErrorCode::out_of_memory) &&
              GPT2_ERROR_DEVICE == code_of(ErrorCode::device) &&
              GPT2_ERROR_CANCELLED == code_of(ErrorCode::cancelled) &&
              GPT2_ERROR_BUSY == code_of(ErrorCode::busy) &&
              GPT2_ERROR_INTERNAL == code_of(ErrorCode::internal) &&
              GPT2_ERROR_NO_VOCABULARY == code_of(ErrorCode::no_vocabulary) &&
              GPT2_ERROR_NO_BASE == code_of(ErrorCode::no_base));
static_assert(GPT2_FINISH_LENGTH == code_of(Finish::length) &&
              GPT2_FINISH_EOS == code_of(Finish::eos) &&
              GPT2_FINISH_STOP == code_of(Finish::stop) &&
              GPT2_FINISH_CANCELLED == code_of(Finish::cancelled) &&
              GPT2_FINISH_ERROR == code_of(Finish::error));

// Arrays of these two are handed over as they are.
static_assert(sizeof(gpt2_token_logprob) == sizeof(TokenLogprob) &&
              offsetof(gpt2_token_logprob, logprob) == offsetof(TokenLogprob, logprob));
static_assert(sizeof(gpt2_word) == sizeof(Word) &&
              offsetof(gpt2_word, size) == offsetof(Word, size) &&
              offsetof(gpt2_word, first_token) == offsetof(Word, first_token) &&
              offsetof(gpt2_word, tokens) == offsetof(Word, tokens) &&
              offsetof(gpt2_word, surprisal_bits) == offsetof(Word, surprisal_bits));

struct OwnedError : gpt2_error {
  explicit OwnedError(const Error& error) : gpt2_error{}, text(error.message) {
    code = code_of(error.code);
    message = text.c_str();
  }
  std::string text;
};

constexpr gpt2_error no_memory_left = {GPT2_ERROR_OUT_OF_MEMORY, "out of memory"};

gpt2_scores view_of(const Scores& scores) {
  return {.struct_size = sizeof(gpt2_scores),
          .logprob = scores.logprob,
          .perplexity = scores.perplexity,
          .scored = scores.scored,
          .token_count = scores.tokens.size(),
          .tokens = scores.tokens.data(),
          .logprobs = scores.logprobs.data(),
          .ranks = scores.ranks.data(),
          .text = scores.text.c_str(),
          .offsets = scores.offsets.data(),
          .words = reinterpret_cast<const gpt2_word*>(scores.words.data()),
          .word_count = scores.words.size(),
          .greedy = scores.greedy,
          .reserved = 0};
}

}  // namespace

gpt2_error* new_error(const Error& error) noexcept {
  try {
    return new OwnedError(error);
  } catch (...) {
    return const_cast<gpt2_error*>(&no_memory_left);
  }
}

void delete_error(gpt2_error* error) noexcept {
  if (error != &no_memory_left) delete static_cast<OwnedError*>(error);
}

const gpt2_event* EventReader::next() noexcept {
  if (unread_.empty()) return nullptr;
  const Event& event = unread_.front();
  unread_ = unread_.subspan(1);

  const std::size_t text_size = event.text.copy(text_.data(), text_.size() - 1);
  text_[text_size] = '\0';
  if (event.error != nullptr) error_ = {code_of(event.error->code), event.error->message.c_str()};
  if (event.scores != nullptr) scores_ = view_of(*event.scores);
  event_ = {.struct_size = sizeof(gpt2_event),
            .request = event.request,
            .text = text_.data(),
            .text_size = text_size,
            .sample = event.sample,
            .finish = event.finish ? code_of(*event.finish) : GPT2_FINISH_NONE,
            .error = event.error != nullptr ? &error_ : nullptr,
            .scores = event.scores != nullptr ? &scores_ : nullptr,
            .token = event.token.value_or(-1),
            .logprob = event.logprob,
            .top_logprobs = reinterpret_cast<const gpt2_token_logprob*>(event.top_logprobs.data()),
            .top_logprob_count = event.top_logprobs.size(),
            .seed = event.seed,
            .prompt_tokens = event.prompt_tokens,
            .truncated_tokens = event.truncated_tokens,
            .reused_tokens = event.reused_tokens,
            .healed_tokens = event.healed_tokens};
  return &event_;
}

}  // namespace gpt2::c
