// The C API: each function is one call of the C++ one.
#include <algorithm>
#include <chrono>

#include "c/inputs.hpp"
#include "c/outputs.hpp"
#include "gpt2/engine.hpp"
#include "gpt2/gpt2.h"
#include "gpt2/version.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is C's.
struct gpt2_engine {
  explicit gpt2_engine(gpt2::Engine opened) : engine(std::move(opened)) {}

  gpt2::Engine engine;
  gpt2::Tokenizer tokenizer = engine.tokenizer();
  gpt2::c::EventReader events;
};

namespace {

using namespace gpt2;
using namespace gpt2::c;

template <class Work>
gpt2_error* error_of(Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return new_error(current_error());
  }
}

template <class T>
T value_of(Result<T> result) {
  if (!result) throw Failure(result.error());
  return *std::move(result);
}

template <class Model>
gpt2_engine* new_engine(const Model& model, const gpt2_options* options) {
  return new gpt2_engine(value_of(Engine::open(model, options_of(options))));
}

template <class Submit>
gpt2_error* submit_to(gpt2_engine* engine, gpt2_request_id* id, Submit submit) {
  RequestId given = 0;
  gpt2_error* error =
      error_of([&] { given = value_of(submit(required(engine, "engine")->engine)); });
  if (id != nullptr) *id = given;
  return error;
}

}  // namespace

const char* gpt2_version() { return version.data(); }
int32_t gpt2_numerics_version() { return numerics_version; }

void gpt2_free_error(gpt2_error* error) { delete_error(error); }

void gpt2_init_options(gpt2_options* options, size_t struct_size) {
  initialise(options, struct_size);
}

gpt2_error* gpt2_open(const char* path, const gpt2_options* options, gpt2_engine** engine) {
  return error_of([&] {
    *required(engine, "engine") = nullptr;
    *engine = new_engine(path_of(required(path, "path")), options);
  });
}

gpt2_error* gpt2_open_files(const gpt2_file* files, size_t count, const gpt2_options* options,
                            gpt2_engine** engine) {
  return error_of([&] {
    *required(engine, "engine") = nullptr;
    const std::vector<ModelFile> model = files_of(array_of(files, count, "files"));
    *engine = new_engine(std::span(model), options);
  });
}

void gpt2_close(gpt2_engine* engine) { delete engine; }

void gpt2_init_request(gpt2_request* request, size_t struct_size) {
  initialise(request, struct_size);
}

void gpt2_init_score_request(gpt2_score_request* request, size_t struct_size) {
  initialise(request, struct_size);
}

gpt2_error* gpt2_submit(gpt2_engine* engine, const gpt2_request* request, gpt2_request_id* id) {
  return submit_to(engine, id, [&](Engine& to) { return to.submit(request_of(request)); });
}

gpt2_error* gpt2_submit_score(gpt2_engine* engine, const gpt2_score_request* request,
                              gpt2_request_id* id) {
  return submit_to(engine, id, [&](Engine& to) { return to.submit_score(request_of(request)); });
}

void gpt2_cancel(gpt2_engine* engine, gpt2_request_id id) {
  if (engine != nullptr) engine->engine.cancel(id);
}

void gpt2_step(gpt2_engine* engine, int64_t microseconds) {
  if (engine == nullptr) return;
  constexpr int64_t most = std::chrono::nanoseconds::max() / std::chrono::microseconds(1);
  const std::chrono::microseconds time(std::clamp<int64_t>(microseconds, 0, most));
  engine->events.reset(engine->engine.step(time));
}

void gpt2_step_until_event(gpt2_engine* engine) {
  if (engine != nullptr) engine->events.reset(engine->engine.step());
}

const gpt2_event* gpt2_next_event(gpt2_engine* engine) {
  return engine != nullptr ? engine->events.next() : nullptr;
}

int32_t gpt2_idle(const gpt2_engine* engine) {
  return engine == nullptr || (engine->engine.idle() && engine->events.empty());
}

gpt2_error* gpt2_encode(const gpt2_engine* engine, const char* text, size_t size,
                        int32_t special_tokens, gpt2_token* tokens, size_t capacity,
                        size_t* count) {
  return error_of([&] {
    *required(count, "count") = 0;
    const Tokenizer& tokenizer = required(engine, "engine")->tokenizer;
    const std::span from = array_of(text, size, "text");
    const std::span into = array_of(tokens, capacity, "tokens");
    const std::vector<Token> all = value_of(
        tokenizer.encode({from.data(), from.size()}, {.special_tokens = special_tokens != 0}));
    std::copy_n(all.begin(), std::min(all.size(), into.size()), into.begin());
    *count = all.size();
  });
}

gpt2_error* gpt2_decode(const gpt2_engine* engine, const gpt2_token* tokens, size_t count,
                        char* text, size_t capacity, size_t* size) {
  return error_of([&] {
    *required(size, "size") = 0;
    const Tokenizer& tokenizer = required(engine, "engine")->tokenizer;
    const std::span into = array_of(text, capacity, "text");
    const std::string all = value_of(tokenizer.decode(array_of(tokens, count, "tokens")));
    if (!into.empty()) into[all.copy(into.data(), into.size() - 1)] = '\0';
    *size = all.size();
  });
}
