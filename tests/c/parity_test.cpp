// What a C program cannot check: the C API beside the C++ one, and its use of the heap.
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "c/outputs.hpp"
#include "gpt2/diagnose.hpp"
#include "gpt2/gpt2.h"
#include "support/engines.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

std::unique_ptr<gpt2_engine, void (*)(gpt2_engine*)> open_in_c(const ModelFolder& folder) {
  gpt2_options options;
  gpt2_init_options(&options, sizeof options);
  gpt2_engine* engine = nullptr;
  const std::u8string path = folder.path().u8string();
  REQUIRE(gpt2_open(reinterpret_cast<const char*>(path.c_str()), &options, &engine) == nullptr);
  return {engine, gpt2_close};
}

TEST_CASE("the C API's defaults give the C++ API's text, and its steps allocate nothing") {
  const ModelFolder folder;
  const bool end_at_sentence = GENERATE(false, true);
  // Full stops until they would repeat, and then a line's end.
  const std::array<gpt2_token_bias, 2> biases = {{{13, 40}, {198, 20}}};
  Engine engine = open(folder.path());
  const Completion expected = generate(engine, {.prompt = "a",
                                                .seed = 7,
                                                .no_repeat_ngram = 2,
                                                .logit_bias = {{13, 40}, {198, 20}},
                                                .end_at_sentence = end_at_sentence});
  REQUIRE(expected.last.finish == (end_at_sentence ? Finish::stop : Finish::length));

  const auto c_engine = open_in_c(folder);
  gpt2_request request;
  gpt2_init_request(&request, sizeof request);
  request.prompt = "a";
  request.seed = 7;
  request.no_repeat_ngram = 2;
  request.logit_bias = biases.data();
  request.logit_bias_count = biases.size();
  request.end_at_sentence = end_at_sentence;
  REQUIRE(gpt2_submit(c_engine.get(), &request, nullptr) == nullptr);

  std::string text;
  text.reserve(4096);
  const HeapWatch watch;
  while (gpt2_idle(c_engine.get()) == 0) {
    gpt2_step(c_engine.get(), 100);
    while (const gpt2_event* event = gpt2_next_event(c_engine.get())) {
      text.append(event->text, event->text_size);
    }
  }
  const std::int64_t allocations = HeapWatch::allocations();
  CHECK(allocations == 0);
  CHECK(text == expected.text);
}

TEST_CASE("the C API corrects for word boundaries as the C++ API does") {
  const ModelFolder folder;
  const auto expected =
      open(folder.path()).score({.text = "a b c", .words = true, .word_boundary_correction = true});
  REQUIRE(expected);

  const auto engine = open_in_c(folder);
  gpt2_score_request request;
  gpt2_init_score_request(&request, sizeof request);
  request.text = "a b c";
  request.words = request.word_boundary_correction = 1;
  REQUIRE(gpt2_submit_score(engine.get(), &request, nullptr) == nullptr);
  gpt2_step_until_event(engine.get());
  CHECK(gpt2_next_event(engine.get())->scores->words[1].surprisal_bits ==
        expected->words[1].surprisal_bits);
}

TEST_CASE("the C API measures a list of words as the C++ API does") {
  const ModelFolder folder;
  const bool logprobs = GENERATE(false, true);
  const auto expected = open(folder.path())
                            .score({.entropy = logprobs,
                                    .hidden_layers = {0, -1},
                                    .logprobs = logprobs,
                                    .split_punctuation = true,
                                    .word_list = {"a", "b."},
                                    .word_separator = "  "});
  REQUIRE(expected);

  const auto engine = open_in_c(folder);
  const std::array<std::int32_t, 2> layers = {0, -1};
  const std::array<const char*, 2> words = {"a", "b."};
  gpt2_score_request request;
  gpt2_init_score_request(&request, sizeof request);
  request.entropy = logprobs;
  request.hidden_layers = layers.data();
  request.hidden_layer_count = layers.size();
  request.skip_logprobs = !logprobs;
  request.split_punctuation = 1;
  request.word_list = words.data();
  request.word_list_count = words.size();
  request.word_separator = "  ";
  REQUIRE(gpt2_submit_score(engine.get(), &request, nullptr) == nullptr);
  gpt2_step_until_event(engine.get());
  const gpt2_scores& scores = *gpt2_next_event(engine.get())->scores;

  CHECK((scores.text == std::string("a  b.") && (scores.scored > 0) == logprobs));
  CHECK(std::ranges::equal(std::span(scores.list_indices, scores.word_count),
                           std::array{0U, 1U, 1U}));
  REQUIRE((scores.hidden_layer_count == 2 && (scores.entropies != nullptr) == logprobs));
  for (int i : {0, 1}) {
    CHECK(std::ranges::equal(std::span(scores.hidden[i], scores.token_count * scores.hidden_width),
                             expected->hidden[i]));
  }
  if (logprobs) CHECK(scores.entropies[scores.token_count - 1] == expected->entropies.back());
}

TEST_CASE("the C API's diagnosis is the C++ API's") {
  const auto expected = diagnose();
  gpt2_diagnosis* made = nullptr;
  REQUIRE(gpt2_diagnose(-1, &made) == nullptr);
  const std::unique_ptr<gpt2_diagnosis, void (*)(gpt2_diagnosis*)> found(made, gpt2_free_diagnosis);
  CHECK((found->cpu.usable == 1 && found->isa == expected->isa && found->cores == expected->cores));
  CHECK(found->cuda.reason == expected->cuda.reason);
  CHECK(found->cuda.fix == expected->cuda.fix);
  CHECK(found->runtime.version == expected->runtime.version);
  CHECK(found->gpu == expected->gpu.value_or(-1));
  CHECK(found->gpu_count == expected->gpus.size());
}

TEST_CASE("a card that C is told of has its users, and -1 for what is unknown") {
  gpt2_diagnosis* made = c::new_diagnosis(
      {.gpus = {{.name = "first"},
                {.index = 0, .capability = 75, .total_bytes = 8, .users = {{7, "game", 5}, {9}}}}});
  const std::unique_ptr<gpt2_diagnosis, void (*)(gpt2_diagnosis*)> found(made, gpt2_free_diagnosis);
  REQUIRE(found->gpu_count == 2);
  const gpt2_gpu& first = found->gpus[0];
  const gpt2_gpu& second = found->gpus[1];
  CHECK((first.name == std::string("first") && first.index == -1 && first.free_bytes == -1));
  REQUIRE((second.capability == 75 && second.total_bytes == 8 && second.user_count == 2));
  CHECK((second.users[0].name == std::string("game") && second.users[0].bytes == 5));
  CHECK((second.users[1].id == 9 && second.users[1].bytes == -1));
}

TEST_CASE("each allocation on the way to a C error may fail, and an error still comes back") {
  const ModelFolder folder;
  const auto engine = open_in_c(folder);
  gpt2_request request;
  gpt2_init_request(&request, sizeof request);
  request.prompt = "a prompt that is too long for a short string";
  request.top_k = -1;

  for (std::int64_t failing = 0;; ++failing) {
    std::optional<HeapWatch> watch(std::in_place, failing);
    gpt2_error* error = gpt2_submit(engine.get(), &request, nullptr);
    const int code = error != nullptr ? error->code : 0;
    gpt2_free_error(error);
    watch.reset();
    CAPTURE(failing);
    REQUIRE(HeapWatch::held_bytes() == 0);
    if (HeapWatch::allocations() <= failing) {
      REQUIRE((failing > 3 && code == GPT2_ERROR_INVALID_INPUT));
      break;
    }
    REQUIRE(code == GPT2_ERROR_OUT_OF_MEMORY);
  }
}

}  // namespace
}  // namespace gpt2::test
