// The C functions that make or take an engine.
#include "gpt2/engine.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "c/boundary.hpp"
#include "c/inputs.hpp"
#include "c/outputs.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is C's.
struct gpt2_engine {
  explicit gpt2_engine(gpt2::Result<gpt2::Engine> opened)
      : engine(gpt2::c::checked(std::move(opened))) {}

  gpt2::Engine engine;
  gpt2_tokenizer tokenizer = {engine.tokenizer()};
  gpt2::c::EventReader events;
  int calls = 0;  ///< Those under way that may run a callback.
  bool closed = false;
};

namespace {

using namespace gpt2;
using namespace gpt2::c;

/// Held during a call that may run a callback. If that closes the engine, the outermost call
/// deletes it.
class Call {
 public:
  explicit Call(gpt2_engine* engine) : engine_(engine) { ++engine_->calls; }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    if (--engine_->calls == 0 && engine_->closed) delete engine_;
  }

 private:
  gpt2_engine* engine_;
};

template <class Submit>
gpt2_error* submit_to(gpt2_engine* engine, gpt2_request_id* id, Submit submit) {
  gpt2_request_id unwanted = 0;
  return give(id != nullptr ? id : &unwanted, "id", [&] {
    const Call call(required(engine, "engine"));
    const RequestId queued = submit();
    if (engine->closed) engine->engine.cancel(queued);
    return queued;
  });
}

template <class... Time>
void step_for(gpt2_engine* engine, Time... time) {
  if (engine == nullptr || engine->calls > 0) return;
  const Call call(engine);
  while (engine->events.next() != nullptr) continue;
  engine->events.show(engine->engine.step(time...));
}

gpt2_error* no_engine(size_t* length) {
  if (length != nullptr) *length = 0;
  return new_error(ErrorCode::invalid_input, "`engine` must not be NULL");
}

}  // namespace

gpt2_error* gpt2_open(const char* path, const gpt2_options* options, gpt2_engine** engine) {
  return give(engine, "engine",
              [&] { return new gpt2_engine(Engine::open(path_of(path), options_of(options))); });
}

gpt2_error* gpt2_open_files(const gpt2_file* files, size_t count, const gpt2_options* options,
                            gpt2_engine** engine) {
  return give(engine, "engine", [&] {
    return new gpt2_engine(Engine::open(files_of(files, count), options_of(options)));
  });
}

gpt2_error* gpt2_open_on_model(const gpt2_model* model, const gpt2_options* options,
                               gpt2_engine** engine) {
  return give(engine, "engine", [&] {
    const Model kept = required(model, "model")->model;  // A callback may close the handle.
    return new gpt2_engine(Engine::open(kept, options_of(options)));
  });
}

void gpt2_close(gpt2_engine* engine) {
  if (engine == nullptr) return;
  const Call call(engine);
  engine->closed = true;
  // A step that is under way then ends soon, and calls nothing more of the host's.
  for (const auto& request : engine->events.pending()) engine->engine.cancel(request.first);
}

gpt2_error* gpt2_submit(gpt2_engine* engine, const gpt2_request* request, gpt2_request_id* id) {
  return submit_to(engine, id, [&] {
    const gpt2_request from = completed(request);
    return engine->events.expect({.user_data = from.user_data, .samples = from.samples},
                                 [&] { return checked(engine->engine.submit(request_of(from))); });
  });
}

gpt2_error* gpt2_submit_score(gpt2_engine* engine, const gpt2_score_request* request,
                              gpt2_request_id* id) {
  return submit_to(engine, id, [&] {
    const gpt2_score_request from = completed(request);
    ScoreRequest copy = request_of(from);
    return engine->events.expect(
        {.user_data = from.user_data, .hidden = std::vector<const float*>(from.hidden_layer_count)},
        [&] { return checked(engine->engine.submit_score(std::move(copy))); });
  });
}

void gpt2_cancel(gpt2_engine* engine, gpt2_request_id id) {
  if (engine != nullptr) engine->engine.cancel(id);
}

void gpt2_step(gpt2_engine* engine, int64_t microseconds) {
  constexpr int64_t most = std::chrono::nanoseconds::max() / std::chrono::microseconds(1);
  step_for(engine, std::chrono::microseconds(std::clamp<int64_t>(microseconds, 0, most)));
}

void gpt2_step_until_event(gpt2_engine* engine) { step_for(engine); }

const gpt2_event* gpt2_next_event(gpt2_engine* engine) {
  return engine != nullptr ? engine->events.next() : nullptr;
}

int32_t gpt2_idle(const gpt2_engine* engine) {
  return engine == nullptr || engine->events.pending().empty();
}

size_t gpt2_profile(const gpt2_engine* engine, gpt2_stage_time* stages, size_t capacity) {
  if (engine == nullptr) return 0;
  const std::span<const StageTime> all = engine->engine.profile();
  for (size_t i = 0; stages != nullptr && i < std::min(capacity, all.size()); ++i) {
    stages[i] = {.stage = {}, .nanoseconds = all[i].time.count()};
    all[i].stage.copy(stages[i].stage, sizeof stages[i].stage - 1);
  }
  return all.size();
}

gpt2_error* gpt2_plan_of_engine(const gpt2_engine* engine, gpt2_plan** plan) {
  return give(plan, "plan", [&] { return new_plan(required(engine, "engine")->engine.plan()); });
}

gpt2_error* gpt2_tokenizer_of_engine(const gpt2_engine* engine, gpt2_tokenizer** tokenizer) {
  return give(tokenizer, "tokenizer",
              [&] { return new gpt2_tokenizer(required(engine, "engine")->tokenizer); });
}

gpt2_error* gpt2_encode(const gpt2_engine* engine, const char* text, size_t size,
                        int32_t special_tokens, gpt2_token* tokens, size_t capacity,
                        size_t* count) {
  if (engine == nullptr) return no_engine(count);
  return gpt2_tokenizer_encode(&engine->tokenizer, text, size, special_tokens, 1, tokens, capacity,
                               count);
}

gpt2_error* gpt2_decode(const gpt2_engine* engine, const gpt2_token* tokens, size_t count,
                        char* text, size_t capacity, size_t* size) {
  if (engine == nullptr) return no_engine(size);
  return gpt2_tokenizer_decode(&engine->tokenizer, tokens, count, text, capacity, size);
}
