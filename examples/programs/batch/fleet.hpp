#pragma once

#include <chrono>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "gpt2/engine.hpp"

namespace cli {

using AnyRequest = std::variant<gpt2::Request, gpt2::ScoreRequest>;

/// Engines, one for each card, driven as one. Several step on threads of their own, so that a fast
/// card never waits for a slow one. Request ids are unique across them.
class Fleet {
 public:
  /// With `queue_deeply`, a lone engine is given as many requests as it takes, so that it can start
  /// the most urgent. Several never are, since a slow card would be left with a long queue.
  Fleet(std::span<gpt2::Engine> engines, bool queue_deeply);

  std::size_t size() const { return lanes_.size(); }

  /// Whether an engine that is between steps could do with another request.
  bool has_room() const;
  /// Gives the request to the least loaded of those. There must be room. If that engine is busy,
  /// the result is nothing and the request stays as it is, to be submitted again.
  std::optional<gpt2::RequestId> submit(AnyRequest& request);
  void cancel(gpt2::RequestId request);

  /// Starts a step on every engine that has work, and returns the events of the first step to end.
  /// They are valid until the next step.
  std::span<const gpt2::Event> step(std::chrono::nanoseconds time);
  bool idle() const;

 private:
  struct Lane {
    gpt2::Engine* engine;
    std::map<gpt2::RequestId, int> unfinished = {};  ///< Samples, for each request.
    /// Valid from a step's start until its events are taken.
    std::future<std::span<const gpt2::Event>> step = {};
    bool faulty = false;  ///< Its last event was an error of the card's.
  };

  bool has_room(const Lane& lane) const;
  void start(std::size_t lane, std::chrono::nanoseconds time);
  std::size_t next_to_end();
  std::span<const gpt2::Event> collect(std::size_t lane, std::span<const gpt2::Event> events);

  bool queues_deeply_;
  std::mutex mutex_;
  std::condition_variable step_ended_;
  std::vector<std::size_t> ended_;  ///< Lanes whose steps have ended. Guarded by the mutex.
  std::vector<gpt2::Event> events_;
  std::vector<Lane> lanes_;  ///< Last, so that steps end before what they signal is destroyed.
};

}  // namespace cli
