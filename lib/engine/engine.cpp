// The public API. `stream` and `score` are loops over `submit` and `step`.
#include "gpt2/engine.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "engine/blueprint.hpp"
#include "engine/open.hpp"
#include "engine/runtime.hpp"
#include "formats/files/files.hpp"
#include "formats/files/host_files.hpp"

namespace gpt2 {

/// Under this name the public header need not declare a namespace `engine`, as many games do.
class Engine::Runtime : public engine::Runtime {
 public:
  using engine::Runtime::Runtime;
};

namespace {

/// A step stops after the tile that it is on, so it aims this much short of its time.
constexpr std::chrono::nanoseconds tile_time = std::chrono::microseconds(100);

template <class AnyRequest>
Result<RequestId> submit_to(engine::Runtime& runtime, AnyRequest request, bool alone) noexcept {
  return guarded([&] {
    if (runtime.streamed != 0 && !runtime.idle()) {
      fail(ErrorCode::busy,
           "a stream or score is under way; read it to its end, or destroy the Stream, before the "
           "next request");
    }
    if (alone && !runtime.idle()) {
      fail(ErrorCode::busy,
           "submitted requests are still running, and their events would be lost; step until the "
           "engine is idle, or submit this request too");
    }
    const RequestId id = runtime.submit(std::move(request));
    runtime.streamed = alone ? id : 0;
    return id;
  });
}

Plan plan_at(const Location& location, const Options& options) {
  const StandardFloats mode;
  return engine::Blueprint(location, options, engine::Blueprint::Purpose::plan).plan;
}

}  // namespace

Result<Plan> plan(const std::filesystem::path& model, const Options& options) noexcept {
  return guarded([&] { return plan_at(locate(model), options); });
}

Result<Plan> plan(std::span<const ModelFile> model, const Options& options) noexcept {
  return guarded([&] { return plan_at(locate(model), options); });
}

Result<Engine> Engine::open(const std::filesystem::path& model, const Options& options) noexcept {
  return guarded(
      [&] { return Engine(std::make_unique<Runtime>(engine::load(locate(model), options))); });
}

Result<Engine> Engine::open(std::span<const ModelFile> model, const Options& options) noexcept {
  return guarded(
      [&] { return Engine(std::make_unique<Runtime>(engine::load(locate(model), options))); });
}

Engine::Engine(std::unique_ptr<Runtime> runtime) noexcept : runtime_(std::move(runtime)) {}
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

Result<RequestId> Engine::submit(Request request) noexcept {
  return submit_to(*runtime_, std::move(request), false);
}

Result<RequestId> Engine::submit_score(ScoreRequest request) noexcept {
  return submit_to(*runtime_, std::move(request), false);
}

std::span<const Event> Engine::step(std::chrono::nanoseconds time) noexcept {
  // The limit keeps the sum below from overflowing.
  time = std::clamp<std::chrono::nanoseconds>(time, {}, std::chrono::hours(24));
  return runtime_->step(Clock::now() + time - std::min(tile_time, time / 4),
                        Runtime::Until::deadline);
}

std::span<const Event> Engine::step() noexcept {
  return runtime_->step(Deadline::max(), Runtime::Until::event);
}

void Engine::cancel(RequestId request) noexcept { runtime_->cancel(request); }
bool Engine::idle() const noexcept { return runtime_->idle(); }
const Plan& Engine::plan() const noexcept { return runtime_->plan(); }
std::span<const StageTime> Engine::profile() const noexcept { return runtime_->profile(); }
Tokenizer Engine::tokenizer() const noexcept { return Tokenizer(runtime_->language().whole); }

Result<Scores> Engine::score(ScoreRequest request) noexcept {
  return guarded([&] {
    const Result<RequestId> id = submit_to(*runtime_, std::move(request), true);
    if (!id) throw Failure(id.error());
    const Event& last = step().front();
    if (last.error != nullptr) throw Failure(*last.error);
    if (last.scores == nullptr) fail(ErrorCode::cancelled, "the request was cancelled");
    // The engine is done with them, and a long document's are too large to copy for nothing.
    return std::move(const_cast<Scores&>(*last.scores));
  });
}

Stream Engine::stream(Request request) noexcept {
  return {*runtime_, submit_to(*runtime_, std::move(request), true)};
}

Stream::Stream(Engine::Runtime& runtime, Result<RequestId> request) noexcept
    : runtime_(&runtime), request_(std::move(request)) {
  if (request_) return;
  refusal_ = {.finish = Finish::error, .error = &request_.error()};
  events_ = {&refusal_, 1};
}

Stream::~Stream() {
  if (request_) runtime_->drop(*request_);
}

void Stream::refill() noexcept {
  if (!events_.empty() || !request_ || runtime_->streamed != *request_) return;
  events_ = runtime_->step(Deadline::max(), engine::Runtime::Until::event);
}

}  // namespace gpt2
