#include "call.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

#ifdef _WIN32
#include <process.h>
#else
#include <unistd.h>
#endif

namespace gpt2::python {
namespace {

KeptEvent keep(const Event& event, bool with_logprobs) {
  return {.event = event,
          .text = std::string(event.text),
          .has_logprobs = with_logprobs && event.token,
          .top_logprobs = {event.top_logprobs.begin(), event.top_logprobs.end()},
          .choice_logprobs = {event.choice_logprobs.begin(), event.choice_logprobs.end()}};
}

}  // namespace

SharedEngine::SharedEngine(Engine engine) : engine_(std::move(engine)), process_(getpid()) {}

SharedEngine::~SharedEngine() {
  // A forked child has none of the engine's threads, and would wait for them for ever.
  if (getpid() != process_) static_cast<void>(new (std::nothrow) Engine(std::move(engine_)));
}

std::unique_lock<std::timed_mutex> SharedEngine::wait_for_turn() {
  // Another thread's callback may never return, and Ctrl-C is seen only back in Python.
  constexpr std::chrono::milliseconds patience(200);
  // Without this second lock, a thread that steps in a loop would starve the others.
  const std::unique_lock place(next_in_line_, patience);
  if (!place) return {};
  return {turn_, patience};
}

void SharedEngine::step(Stepper& stepper, std::chrono::nanoseconds time) {
  stepper_ = &stepper;
  stepping_thread_ = std::this_thread::get_id();
  undelivered_ = engine_.step(time);
  stepping_thread_ = std::thread::id();
  stepper_ = nullptr;
}

/// If memory runs out, the event and those after it stay for the next turn, so no call loses any.
void SharedEngine::deliver() {
  for (; !undelivered_.empty(); undelivered_ = undelivered_.subspan(1)) {
    const Event& event = undelivered_.front();
    if (event.finish) ++samples_ended_;
    const auto found = routes_.find(event.request);
    if (found == routes_.end()) continue;
    Route& route = found->second;
    const bool is_last = event.finish && route.samples_left == 1;

    if (const std::shared_ptr<Inbox> inbox = route.inbox.lock()) {
      Message message{route.index, is_last};
      if (event.error != nullptr) {
        message.content = *event.error;
      } else if (event.scores == nullptr) {
        message.content = keep(event, route.with_logprobs);
      }
      inbox->push_back(std::move(message));
      // The engine is done with the scores. A copy of the hidden states would double the memory
      // that it checked for them.
      if (event.scores != nullptr) {
        inbox->back().content = std::move(const_cast<Scores&>(*event.scores));
      }
    }
    if (event.finish) --route.samples_left;
    if (is_last) routes_.erase(found);
  }
}

/// Runs an `on_logits` of `owner`'s, from inside a step. `attempt` returns false if that failed.
template <class Attempt>
void SharedEngine::call_back(const Call* owner, Attempt attempt) {
  const WithGil gil;
  for (bool tries = true; tries;) {
    try {
      if (attempt(stepper_->run_callback)) return;
      tries = false;
    } catch (const nb::python_error&) {
      // Ctrl-C is meant for this thread's call. Another call's callback starts again, but only
      // once, so that a second Ctrl-C gets out of one that is stuck.
      tries = stepper_->call != owner && !stepper_->raised;
      stepper_->raised = std::current_exception();
    }
  }
  throw std::runtime_error("on_logits failed");  // The engine ends the sample.
}

Call::~Call() {
  for (const auto& [index, id] : running_) shared_.engine_.cancel(id);
}

// The callbacks get copies, since Python may keep an array for longer than the engine's buffer.

void Call::add_request(std::size_t index, const nb::dict& fields, CallbackKey key) {
  Request request = request_from(fields);
  if (key) {
    request.on_logits = [&shared = shared_, owner = this, key = *key](
                            std::span<const Token> in_view, std::span<float> logits) {
      shared.call_back(owner, [&](nb::handle run) {
        std::vector<float> copy(logits.begin(), logits.end());
        const std::span<const float> changed = copy;
        const nb::tuple arguments = nb::make_tuple(
            key, array_of(std::vector(in_view.begin(), in_view.end())), array_of(std::move(copy)));
        if (!call_python(run, arguments).is(Py_True)) return false;
        std::ranges::copy(changed, logits.begin());
        return true;
      });
    };
  }
  waiting_.push_back({index, std::move(request)});
}

void Call::add_score_request(std::size_t index, const nb::dict& fields, CallbackKey key) {
  ScoreRequest request = score_request_from(fields);
  if (key) {
    request.on_logits = [&shared = shared_, owner = this, key = *key](
                            std::size_t position, std::span<const float> logits) {
      shared.call_back(owner, [&](nb::handle run) {
        const nb::object copy = array_of(std::vector(logits.begin(), logits.end()));
        return call_python(run, nb::make_tuple(key, position, copy)).is(Py_True);
      });
    };
  }
  waiting_.push_back({index, std::move(request)});
}

/// Runs with the turn, and without the GIL.
void Call::submit_waiting() {
  // A request is tokenized before it is found not to fit, so trying again in vain is not free.
  if (full_since_ == shared_.samples_ended_) return;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Item& item = waiting_.front();
    const auto* request = std::get_if<Request>(&item.request);
    // The place for the id is made first, so that a request that runs can always be cancelled.
    RequestId& running = running_[item.index];
    const Result<RequestId> id =
        request != nullptr ? shared_.engine_.submit(*request)
                           : shared_.engine_.submit_score(std::get<ScoreRequest>(item.request));
    if (id) {
      running = *id;
      shared_.routes_[*id] = {.inbox = inbox_,
                              .index = item.index,
                              .samples_left = request != nullptr ? request->samples : 1,
                              .with_logprobs = request != nullptr && request->logprobs};
    } else if (id.error().code == ErrorCode::busy) {
      full_since_ = shared_.samples_ended_;
      return;
    } else {
      inbox_->push_back({.index = item.index, .content = id.error()});
    }
  }
}

nb::list Call::advance(double seconds, nb::handle run_callback) {
  if (shared_.stepping_thread_ == std::this_thread::get_id()) {
    throw_exception(exception_for(
        {ErrorCode::busy, "a callback cannot use the engine that called it; open a second one"}));
  }
  const std::chrono::duration<double> time(seconds);
  SharedEngine::Stepper stepper{this, run_callback};
  Inbox messages = without_gil([&] {
    const std::unique_lock turn = shared_.wait_for_turn();
    if (!turn) return Inbox();
    shared_.deliver();
    submit_waiting();
    if (inbox_->empty()) {
      shared_.step(stepper, std::chrono::duration_cast<std::chrono::nanoseconds>(time));
      shared_.deliver();
    }
    return std::exchange(*inbox_, {});
  });
  if (stepper.raised) std::rethrow_exception(stepper.raised);

  nb::list answers;
  for (Message& message : messages) {
    nb::object answer;
    if (auto* event = std::get_if<KeptEvent>(&message.content)) {
      answer = fields_of(std::move(*event));
    } else if (auto* scores = std::get_if<Scores>(&message.content)) {
      answer = fields_of(std::move(*scores));
    } else {
      answer = exception_for(std::get<Error>(message.content));
    }
    if (message.is_last) running_.erase(message.index);
    answers.append(nb::make_tuple(message.index, message.is_last, answer));
  }
  return answers;
}

}  // namespace gpt2::python
