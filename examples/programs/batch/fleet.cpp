#include "batch/fleet.hpp"

#include <algorithm>
#include <utility>

#include "terminal/failure.hpp"

namespace cli {

Fleet::Fleet(std::span<gpt2::Engine> engines, bool queue_deeply)
    : queues_deeply_(queue_deeply && engines.size() == 1) {
  for (gpt2::Engine& engine : engines) lanes_.push_back({.engine = &engine});
  // Each stepping thread adds its lane to this list, and must not have to allocate for that.
  ended_.reserve(lanes_.size());
}

bool Fleet::has_room(const Lane& lane) const {
  if (lane.step.valid()) return false;
  // A broken card fails its requests at once. It would always have room, and get nearly all of
  // them.
  const auto is_faulty = [](const Lane& any) { return any.faulty; };
  if (lane.faulty && !std::all_of(lanes_.begin(), lanes_.end(), is_faulty)) return false;
  if (queues_deeply_) return lane.unfinished.size() < gpt2::Engine::max_requests;
  // Enough to refill the batch in the middle of a step.
  const int most = std::min(4 * lane.engine->plan().batch_size, gpt2::Engine::max_requests);
  return lane.unfinished.size() < static_cast<std::size_t>(most);
}

bool Fleet::has_room() const {
  return std::any_of(lanes_.begin(), lanes_.end(),
                     [this](const Lane& lane) { return has_room(lane); });
}

std::optional<gpt2::RequestId> Fleet::submit(AnyRequest& request) {
  const auto load = [this](const Lane& lane) {
    return std::pair(!has_room(lane), lane.unfinished.size());
  };
  const auto lane = std::min_element(lanes_.begin(), lanes_.end(),
                                     [&](auto& a, auto& b) { return load(a) < load(b); });
  // The request is copied in case it must be retried. An idle engine is never busy, so a long text
  // is moved to it instead.
  const bool idle = lane->unfinished.empty();
  AnyRequest given = idle ? std::move(request) : AnyRequest(request);
  auto* generation = std::get_if<gpt2::Request>(&given);
  const int samples = generation != nullptr ? generation->samples : 1;
  const gpt2::Result<gpt2::RequestId> result =
      generation != nullptr
          ? lane->engine->submit(std::move(*generation))
          : lane->engine->submit_score(std::get<gpt2::ScoreRequest>(std::move(given)));
  if (!result && result.error().code == ErrorCode::busy && !idle) return {};
  const gpt2::RequestId id = take(result);
  lane->unfinished[id] = samples;
  return id * lanes_.size() + static_cast<std::size_t>(lane - lanes_.begin());
}

void Fleet::cancel(gpt2::RequestId request) {
  lanes_[request % lanes_.size()].engine->cancel(request / lanes_.size());
}

bool Fleet::idle() const {
  return std::all_of(lanes_.begin(), lanes_.end(),
                     [](const Lane& lane) { return lane.unfinished.empty(); });
}

std::span<const gpt2::Event> Fleet::step(std::chrono::nanoseconds time) {
  if (idle()) return {};
  if (lanes_.size() == 1) return collect(0, lanes_[0].engine->step(time));

  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (!lanes_[lane].step.valid() && !lanes_[lane].unfinished.empty()) start(lane, time);
  }
  const std::size_t lane = next_to_end();
  return collect(lane, lanes_[lane].step.get());
}

void Fleet::start(std::size_t lane, std::chrono::nanoseconds time) {
  lanes_[lane].step =
      std::async(std::launch::async, [this, lane, time, engine = lanes_[lane].engine] {
        const std::span<const gpt2::Event> events = engine->step(time);
        const std::lock_guard lock(mutex_);
        ended_.push_back(lane);
        step_ended_.notify_one();
        return events;
      });
}

std::size_t Fleet::next_to_end() {
  std::unique_lock lock(mutex_);
  step_ended_.wait(lock, [this] { return !ended_.empty(); });
  const std::size_t lane = ended_.front();
  ended_.erase(ended_.begin());
  return lane;
}

std::span<const gpt2::Event> Fleet::collect(std::size_t lane, std::span<const gpt2::Event> events) {
  auto& unfinished = lanes_[lane].unfinished;
  events_.assign(events.begin(), events.end());
  for (gpt2::Event& event : events_) {
    lanes_[lane].faulty = event.error != nullptr && event.error->code == gpt2::ErrorCode::device;
    if (event.finish && --unfinished.at(event.request) == 0) unfinished.erase(event.request);
    event.request = event.request * lanes_.size() + lane;
  }
  return events_;
}

}  // namespace cli
