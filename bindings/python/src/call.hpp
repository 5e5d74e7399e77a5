// Lets any number of Python threads and generators use one engine.
//
// Whichever call has the turn steps the engine for all, and puts each event in the inbox of the
// call that it belongs to. That is done in C++, without the GIL, because Ctrl-C can strike between
// any two lines of Python and would lose the other calls' events. Nothing here keeps a Python
// object, so the garbage collector sees every reference.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

#include "values.hpp"

namespace gpt2::python {

class Call;

struct Message {
  std::size_t index = 0;  ///< Of the call's item.
  bool is_last = true;    ///< For that item.
  std::variant<KeptEvent, Scores, Error> content = {};
};

using Inbox = std::vector<Message>;

class SharedEngine {
 public:
  explicit SharedEngine(Engine engine);
  SharedEngine(const SharedEngine&) = delete;
  SharedEngine& operator=(const SharedEngine&) = delete;
  ~SharedEngine();

  /// For what never changes: the plan and the tokenizer.
  const Engine& engine() const { return engine_; }

 private:
  friend class Call;

  struct Route {
    std::weak_ptr<Inbox> inbox = {};  ///< Expires when its call is closed.
    std::size_t index = 0;
    int samples_left = 1;
    bool with_logprobs = false;
  };

  /// The call that is stepping the engine.
  struct Stepper {
    const Call* call = nullptr;
    nb::handle run_callback = {};
    std::exception_ptr raised = {};  ///< By a signal handler, during a callback.
  };

  /// The lock is not held if the wait was long. Never wait for it with the GIL.
  std::unique_lock<std::timed_mutex> wait_for_turn();
  void step(Stepper& stepper, std::chrono::nanoseconds time);
  void deliver();
  template <class Attempt>
  void call_back(const Call* owner, Attempt attempt);

  Engine engine_;
  long process_;
  std::atomic<std::thread::id> stepping_thread_;
  std::timed_mutex next_in_line_;
  std::timed_mutex turn_;  ///< Guards the engine, the inboxes and the fields below.
  Stepper* stepper_ = nullptr;
  std::unordered_map<RequestId, Route> routes_;
  std::span<const Event> undelivered_;
  std::uint64_t samples_ended_ = 0;
};

/// The requests of one `generate`, `stream` or `score`. One thread uses it at a time.
class Call {
 public:
  /// What stands for a request's `on_logits`: see _callbacks.py.
  using CallbackKey = std::optional<std::uint64_t>;

  explicit Call(SharedEngine& shared) : shared_(shared) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  void add_request(std::size_t index, const nb::dict& fields, CallbackKey key);
  void add_score_request(std::size_t index, const nb::dict& fields, CallbackKey key);

  /// Submits what the engine has room for, and works for at most `seconds`. For each message it
  /// returns the item's index, whether the item has ended, and either the fields of an event or of
  /// scores, or an exception.
  nb::list advance(double seconds, nb::handle run_callback);

 private:
  struct Item {
    std::size_t index;
    std::variant<Request, ScoreRequest> request;
  };

  void submit_waiting();

  SharedEngine& shared_;
  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  std::deque<Item> waiting_;
  std::unordered_map<std::size_t, RequestId> running_;  ///< By the item's index.
  std::optional<std::uint64_t> full_since_;  ///< `samples_ended_`, when the engine was last busy.
};

}  // namespace gpt2::python
