// The public API of an engine that is open. `stream` and `score` are loops over `submit` and
// `step`.
//
// A callback may destroy or move the engine that called it. So each call keeps the runtime alive
// with a pointer of its own, and touches no member once a callback may have run.
#include "gpt2/engine.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "engine/runtime.hpp"

namespace gpt2 {
namespace {

using engine::Runtime;

/// A step stops after the tile that it is on, so it aims this much short of its time.
constexpr std::chrono::nanoseconds tile_time = std::chrono::microseconds(100);

std::shared_ptr<Runtime> runtime_of(const std::shared_ptr<void>& runtime) {
  return std::static_pointer_cast<Runtime>(runtime);
}

const Plan& no_plan() {
  static const Plan plan;
  return plan;
}

void inspect(const Request& request, const Tokenizer& tokenizer, const Log& log) {
  if (request.constraint && !request.constraint->suits(tokenizer)) {
    fail(ErrorCode::invalid_input,
         "the constraint was made for another vocabulary; make it with this engine's tokenizer");
  }
  if (request.prompt.ends_with(' ') && !request.heal) {
    log(LogLevel::warning,
        "the prompt ends in a space. GPT-2's words begin with theirs, so it continues badly after "
        "one; leave it out, or turn on heal");
  }
}

void inspect(const ScoreRequest& request, const Tokenizer& /*tokenizer*/, const Log& log) {
  const std::string_view fault = engine::fault_at_joint(request.context, request.text);
  if (!fault.empty()) log(LogLevel::warning, "{}", fault);
}

template <class AnyRequest>
Result<RequestId> submit_to(const std::shared_ptr<Runtime>& runtime, const Tokenizer& tokenizer,
                            AnyRequest request, bool alone) noexcept {
  return guarded([&] {
    if (!runtime)
      fail(ErrorCode::invalid_input, "the engine is not open: its `open` failed, or it was moved");
    inspect(request, tokenizer, runtime->log());
    if (runtime->streamed != 0 && !runtime->idle()) {
      fail(ErrorCode::busy,
           "a stream or score is under way; read it to its end, or destroy the Stream, before the "
           "next request");
    }
    if (alone && (!runtime->idle() || runtime->is_stepping())) {
      fail(ErrorCode::busy,
           "submitted requests are still running, and their events would be lost; step until the "
           "engine is idle, or submit this request too");
    }
    const RequestId id = runtime->submit(std::move(request));
    runtime->streamed = alone ? id : 0;
    return id;
  });
}

std::span<const Event> step_until(const std::shared_ptr<Runtime>& runtime, Deadline deadline,
                                  Runtime::Until until) {
  if (!runtime) return {};
  const std::span<const Event> events = runtime->step(deadline, until);
  // If a callback destroyed the engine, its events go with this last pointer.
  return runtime.use_count() > 1 ? events : std::span<const Event>();
}

}  // namespace

Result<RequestId> Engine::submit(Request request) noexcept {
  return submit_to(runtime_of(runtime_), tokenizer(), std::move(request), false);
}

Result<RequestId> Engine::submit_score(ScoreRequest request) noexcept {
  return submit_to(runtime_of(runtime_), {}, std::move(request), false);
}

std::span<const Event> Engine::step(std::chrono::nanoseconds time) noexcept {
  // The limit keeps the sum below from overflowing.
  time = std::clamp<std::chrono::nanoseconds>(time, {}, std::chrono::hours(24));
  return step_until(runtime_of(runtime_), Clock::now() + time - std::min(tile_time, time / 4),
                    Runtime::Until::deadline);
}

std::span<const Event> Engine::step() noexcept {
  return step_until(runtime_of(runtime_), Deadline::max(), Runtime::Until::event);
}

void Engine::cancel(RequestId request) noexcept {
  // With no copy of the pointer, since `step` counts those and this may run on another thread.
  if (runtime_) static_cast<Runtime*>(runtime_.get())->cancel(request);
}

bool Engine::idle() const noexcept { return !runtime_ || runtime_of(runtime_)->idle(); }

const Plan& Engine::plan() const noexcept {
  return runtime_ ? runtime_of(runtime_)->plan() : no_plan();
}

Tokenizer Engine::tokenizer() const noexcept {
  return runtime_ ? Tokenizer(runtime_of(runtime_)->model().language) : Tokenizer();
}

std::span<const StageTime> Engine::profile() const noexcept {
  return runtime_ ? runtime_of(runtime_)->profile() : std::span<const StageTime>();
}

Result<Scores> Engine::score(ScoreRequest request) noexcept {
  return guarded([&, runtime = runtime_of(runtime_)] {
    const Result<RequestId> id = submit_to(runtime, {}, std::move(request), true);
    if (!id) throw Failure(id.error());
    const Event& last = runtime->step(Deadline::max(), Runtime::Until::event).front();
    if (last.error != nullptr) throw Failure(*last.error);
    if (last.scores == nullptr) fail(ErrorCode::cancelled, "the request was cancelled");
    // The engine is done with them, and a long document's are too large to copy for nothing.
    return std::move(const_cast<Scores&>(*last.scores));
  });
}

Stream Engine::stream(Request request) noexcept {
  const std::shared_ptr<Runtime> runtime = runtime_of(runtime_);
  return {runtime, submit_to(runtime, tokenizer(), std::move(request), true)};
}

Stream::Stream(std::shared_ptr<void> runtime, Result<RequestId> request) noexcept
    : runtime_(std::move(runtime)), request_(std::move(request)) {
  if (request_) return;
  refusal_ = {.finish = Finish::error, .error = &request_.error()};
  events_ = {&refusal_, 1};
}

Stream::~Stream() {
  if (request_) runtime_of(runtime_)->drop(*request_);
}

void Stream::refill() noexcept {
  if (!events_.empty() || !request_ || runtime_of(runtime_)->streamed != *request_) return;
  events_ = step_until(runtime_of(runtime_), Deadline::max(), Runtime::Until::first_event);
}

const Plan& Model::plan() const noexcept {
  return model_ ? static_cast<const load::Model*>(model_.get())->plan : no_plan();
}

Tokenizer Model::tokenizer() const noexcept {
  return model_ ? Tokenizer(static_cast<const load::Model*>(model_.get())->language) : Tokenizer();
}

}  // namespace gpt2
