#include "call.hpp"

#include <algorithm>
#include <stdexcept>

#ifdef _WIN32
#include <process.h>
#else
#include <unistd.h>
#endif

namespace gpt2::python {
namespace {

/// Runs `use` on an item's `on_logits`, from inside a step. If that raises, the engine ends the
/// sample, and the item's call gets the exception.
template <class Use>
void call_back(const std::weak_ptr<Item>& target, Use use) {
  const nb::gil_scoped_acquire gil;
  const std::shared_ptr<Item> item = target.lock();
  if (!item) return;
  try {
    use(item->on_logits);
  } catch (const nb::python_error& error) {
    item->raised = nb::borrow(error.value());
    if (error.traceback()) item->raised.attr("with_traceback")(error.traceback());
    throw std::runtime_error("on_logits raised an exception");
  }
}

}  // namespace

/// The right to use the engine. Take it without the GIL.
class SharedEngine::Turn {
 public:
  explicit Turn(SharedEngine& shared) : shared_(shared) {
    // Without this second lock, a thread that steps in a loop would starve the others.
    const std::lock_guard waiting(shared.next_in_line_);
    shared.turn_.lock();
    shared.stepper_ = std::this_thread::get_id();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    shared_.stepper_ = std::thread::id();
    shared_.turn_.unlock();
  }

 private:
  SharedEngine& shared_;
};

SharedEngine::SharedEngine(Engine engine) : engine_(std::move(engine)), process_(getpid()) {}

SharedEngine::~SharedEngine() {
  // A forked child has none of the engine's threads, and would wait for them for ever.
  if (getpid() != process_) static_cast<void>(new (std::nothrow) Engine(std::move(engine_)));
}

void SharedEngine::deliver(const Event& event) {
  Route& route = routes_.at(event.request);
  const std::shared_ptr<Item> item = route.item.lock();
  const bool is_last = event.finish && --route.samples_left == 0;
  if (is_last) {
    routes_.erase(event.request);
    ++requests_ended_;
  }
  if (!item) return;

  nb::object message;
  try {
    if (event.error != nullptr) {
      message = item->raised ? item->raised : exception_for(*event.error);
    } else if (event.scores != nullptr) {
      message = fields_of(*event.scores);
    } else if (const auto* request = std::get_if<Request>(&item->request)) {
      message = fields_of(event, request->logprobs.has_value());
    }
  } catch (const nb::python_error& error) {
    message = nb::borrow(error.value());
  }
  if (message) item->inbox.append(nb::make_tuple(item->index, message));
  // Not sooner, because making the message may let the item's own thread run.
  item->ended = is_last;
}

std::shared_ptr<Item> Call::new_item(nb::object on_logits) {
  return items_.emplace_back(std::make_shared<Item>(
      Item{.index = added_++, .inbox = inbox_, .on_logits = std::move(on_logits)}));
}

// The callbacks get copies, since Python may keep an array for longer than the engine's buffer.

void Call::add_request(const nb::dict& fields, nb::object on_logits) {
  Request request = request_from(fields);
  const std::shared_ptr<Item> item = new_item(std::move(on_logits));
  if (!item->on_logits.is_none()) {
    request.on_logits = [target = std::weak_ptr(item)](std::span<const Token> in_view,
                                                       std::span<float> logits) {
      call_back(target, [&](nb::handle callback) {
        const nb::object copy = array_of<float>(logits);
        const nb::object returned = callback(array_of(in_view), copy);
        if (!returned.is_none()) copy[nb::ellipsis()] = returned;
        const auto changed = nb::cast<nb::ndarray<const float, nb::c_contig>>(copy);
        std::copy_n(changed.data(), std::min(changed.size(), logits.size()), logits.begin());
      });
    };
  }
  item->request = std::move(request);
}

void Call::add_score_request(const nb::dict& fields, nb::object on_logits) {
  ScoreRequest request = score_request_from(fields);
  const std::shared_ptr<Item> item = new_item(std::move(on_logits));
  if (!item->on_logits.is_none()) {
    request.on_logits = [target = std::weak_ptr(item)](std::size_t position,
                                                       std::span<const float> logits) {
      call_back(target, [&](nb::handle callback) { callback(position, array_of(logits)); });
    };
  }
  item->request = std::move(request);
}

/// False if an item was refused. Runs with the turn, and without the GIL.
bool Call::submit_waiting() {
  // A request is tokenized before it is found not to fit, so trying again in vain is not free.
  if (full_since_ == shared_.requests_ended_) return true;
  Engine& engine = shared_.engine_;
  for (const std::shared_ptr<Item>& item : items_) {
    if (item->id != 0) continue;
    const auto* request = std::get_if<Request>(&item->request);
    const Result<RequestId> id = request != nullptr
                                     ? engine.submit(*request)
                                     : engine.submit_score(std::get<ScoreRequest>(item->request));
    if (!id && id.error().code == ErrorCode::busy) {
      full_since_ = shared_.requests_ended_;
      return true;
    }
    if (!id) {
      item->refusal = id.error();
      return false;
    }
    item->id = *id;
    shared_.routes_[*id] = {item, request != nullptr ? request->samples : 1};
  }
  return true;
}

nb::list Call::advance(double seconds) {
  if (shared_.stepper_ == std::this_thread::get_id()) {
    throw_exception(exception_for(
        {ErrorCode::busy, "a callback cannot use the engine that called it; open a second one"}));
  }
  if (inbox_.empty()) {
    const auto time = std::chrono::duration_cast<std::chrono::nanoseconds>(
        std::chrono::duration<double>(seconds));
    std::optional<SharedEngine::Turn> turn;
    const std::span<const Event> events = without_gil([&] {
      turn.emplace(shared_);
      return submit_waiting() ? shared_.engine_.step(time) : std::span<const Event>();
    });
    for (const Event& event : events) shared_.deliver(event);
  }
  for (const std::shared_ptr<Item>& item : items_) {
    if (!item->refusal) continue;
    inbox_.append(nb::make_tuple(item->index, exception_for(*item->refusal)));
    item->ended = true;
  }
  std::erase_if(items_, [](const std::shared_ptr<Item>& item) { return item->ended; });
  nb::list messages;
  messages.extend(inbox_);
  inbox_.clear();
  return messages;
}

void Call::close() {
  for (const std::shared_ptr<Item>& item : std::exchange(items_, {})) {
    if (item->id != 0) shared_.engine_.cancel(item->id);
  }
}

}  // namespace gpt2::python
