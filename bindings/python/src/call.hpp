// Lets any number of Python threads and generators use one engine.
//
// Whichever thread has the turn steps the engine for all, and hands each event to the call that it
// belongs to. That is done here because Ctrl-C can strike between any two lines of Python, and
// would lose the other calls' events.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

#include "values.hpp"

namespace gpt2::python {

/// One request of a call. It holds Python objects, so a pointer to it is copied only with the GIL.
struct Item {
  std::size_t index = 0;
  std::variant<Request, ScoreRequest> request = {};
  nb::list inbox = {};
  nb::object on_logits = {};
  nb::object raised = {};  ///< By `on_logits`.

  RequestId id = 0;  ///< 0 until it is submitted.
  std::optional<Error> refusal = {};
  bool ended = false;
};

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
  class Turn;

  struct Route {
    std::weak_ptr<Item> item;  ///< Expires when its call is closed.
    int samples_left = 0;
  };

  void deliver(const Event& event);

  Engine engine_;
  long process_;
  std::mutex next_in_line_;
  std::mutex turn_;  ///< Guards the engine and the last two fields. Never wait for it with the GIL.
  std::atomic<std::thread::id> stepper_;
  std::unordered_map<RequestId, Route> routes_;
  std::uint64_t requests_ended_ = 0;
};

/// The requests of one `generate`, `stream` or `score`. One thread uses it at a time.
class Call {
 public:
  explicit Call(SharedEngine& shared) : shared_(shared) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { close(); }

  void add_request(const nb::dict& fields, nb::object on_logits);
  void add_score_request(const nb::dict& fields, nb::object on_logits);

  /// Submits what the engine has room for, and works for at most `seconds`. Returns pairs of an
  /// item's index and either an event's fields, the fields of scores, or an exception.
  nb::list advance(double seconds);

  /// The items whose last event has not been returned yet.
  std::size_t unfinished() const { return items_.size(); }

  /// Cancels those.
  void close();

 private:
  std::shared_ptr<Item> new_item(nb::object on_logits);
  bool submit_waiting();

  SharedEngine& shared_;
  nb::list inbox_;
  std::vector<std::shared_ptr<Item>> items_;
  std::size_t added_ = 0;
  std::optional<std::uint64_t> full_since_;  ///< `requests_ended_`, when the engine was last busy.
};

}  // namespace gpt2::python
