#pragma once

#include <chrono>
#include <filesystem>
#include <iterator>
#include <memory>
#include <span>
#include <string_view>

#include "gpt2/model.hpp"
#include "gpt2/options.hpp"
#include "gpt2/request.hpp"
#include "gpt2/result.hpp"
#include "gpt2/tokenizer.hpp"

namespace gpt2 {

class Stream;

/// Runs requests on a model, with a KV cache, scratch and threads of its own. One thread drives it
/// at a time, and `cancel` works from any.
class Engine {
 public:
  /// Most requests that may be waiting or running. One more is refused as `busy`, and so is one
  /// that would take them past `Plan::queue_bytes`.
  static constexpr int max_requests = 1024;

  /// Loads a model for this engine alone, given its folder, a file in it or a TensorFlow
  /// checkpoint's prefix. What cannot fit is refused before any weight is read.
  static Result<Engine> open(const std::filesystem::path& model,
                             const Options& options = {}) noexcept;
  static Result<Engine> open(std::span<const ModelFile> model,
                             const Options& options = {}) noexcept;

  /// An engine on a shared model. `Options::memory` bounds what the engine adds. The model's
  /// precision, device and tokenizer hold, and options that ask for others are refused, but for the
  /// default device.
  static Result<Engine> open(const Model& model, const Options& options = {}) noexcept;

  /// An engine that is not open, as is left by a move or a failed `open`. It refuses all requests.
  Engine() noexcept = default;
  Engine(Engine&& other) noexcept = default;
  Engine& operator=(Engine&& other) noexcept = default;
  ~Engine() = default;

  /// Generates, for a range-based `for`. Destroying the `Stream`, as leaving the loop does, cancels
  /// the request. A refusal comes as an event with an error. Like `score`, it refuses unless the
  /// engine is idle.
  Stream stream(Request request) noexcept;
  Result<Scores> score(ScoreRequest request) noexcept;

  /// Queues a request, for `step` to work on.
  Result<RequestId> submit(Request request) noexcept;
  Result<RequestId> submit_score(ScoreRequest request) noexcept;

  /// Works for at most `time`, even if that ends in the middle of a token. Returns sooner when
  /// nothing is left to do or its event buffer is full. Only a constraint may allocate. Inside
  /// `on_logits` it does nothing.
  std::span<const Event> step(std::chrono::nanoseconds time) noexcept;
  /// Works until there is an event, or nothing left to do.
  std::span<const Event> step() noexcept;

  /// The request's unfinished samples end with `Finish::cancelled` in the next steps. Does nothing
  /// to a request that has ended.
  void cancel(RequestId request) noexcept;

  /// True when every request has had its last event.
  bool idle() const noexcept;

  const Plan& plan() const noexcept;
  Tokenizer tokenizer() const noexcept;
  /// The calling thread's time in each stage of the model, over all steps so far. Empty on a GPU.
  std::span<const StageTime> profile() const noexcept;

 private:
  friend class Stream;
  explicit Engine(std::shared_ptr<void> runtime) noexcept : runtime_(std::move(runtime)) {}

  std::shared_ptr<void> runtime_;  ///< Untyped, to keep inner names out of sight.
};

/// The events of one request, computed as they are read. It keeps its engine alive.
class [[nodiscard]] Stream {
 public:
  class Iterator {
   public:
    using value_type = Event;
    using difference_type = std::ptrdiff_t;

    const Event& operator*() const noexcept {
      return stream_->events_.empty() ? stream_->refusal_ : stream_->events_.front();
    }
    const Event* operator->() const noexcept { return &**this; }
    Iterator& operator++() noexcept {
      if (!stream_->events_.empty()) stream_->events_ = stream_->events_.subspan(1);
      stream_->refill();
      return *this;
    }
    void operator++(int) noexcept { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const noexcept {
      return stream_->events_.empty();
    }

   private:
    friend class Stream;
    explicit Iterator(Stream* stream) noexcept : stream_(stream) {}

    Stream* stream_;
  };

  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  Iterator begin() noexcept {
    refill();
    return Iterator(this);
  }
  static std::default_sentinel_t end() noexcept { return {}; }

 private:
  friend class Engine;
  Stream(std::shared_ptr<void> runtime, Result<RequestId> request) noexcept;
  void refill() noexcept;

  std::shared_ptr<void> runtime_;
  Result<RequestId> request_;
  Event refusal_;
  std::span<const Event> events_;
};

}  // namespace gpt2
