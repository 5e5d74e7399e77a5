#include "emulator/call.hpp"

#include <cfenv>

namespace gpt2::emulator {
namespace {

/// While it lives, the card's memory is accessible and the host's float mode does not count.
class Running {
 public:
  Running(const std::list<Allocation>& allocations, int card) {
    for (const Allocation& allocation : allocations) {
      if (allocation.card() == card) allocation.set_accessible(true);
      if (allocation.card() == card || allocation.card() == Allocation::pinned) {
        reachable_.push_back(&allocation);
      }
    }
    catch_faults();
    std::fegetenv(&host_mode_);
    std::fesetenv(FE_DFL_ENV);
  }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

  ~Running() {
    std::fesetenv(&host_mode_);
    for (const Allocation* allocation : reachable_) allocation->check_margins();
    for (const Allocation* allocation : reachable_) {
      allocation->set_accessible(allocation->card() == Allocation::pinned);
    }
  }

 private:
  std::vector<const Allocation*> reachable_;
  std::fenv_t host_mode_{};
};

}  // namespace

bool is_fatal(cudaError_t error) {
  return error == cudaErrorIllegalAddress || error == cudaErrorLaunchTimeout ||
         error == cudaErrorECCUncorrectable || error == cudaErrorAssert ||
         error == cudaErrorUnknown ||
         (error >= cudaErrorHardwareStackError && error <= cudaErrorLaunchFailure);
}

Call::Call(std::string_view name, bool needs_context) : name_(name) {
  const Access& state = *this;
  ++state->calls;
  if (name.starts_with("cuda")) state->started = true;
  for (PlannedFailure& failure : state->failures) {
    const bool meant = failure.name.empty() ? needs_context : failure.name == name;
    if (meant && --failure.calls_left == 0) error_ = failure.error;
  }
}

cudaError_t Call::give(cudaError_t error) {
  if (error != cudaSuccess) last_error = error;
  return error;
}

CardCall::CardCall(std::string_view name) : Call(name, true) {
  require(current_device != nullptr && find_device(current_device->index) == current_device,
          "no context is current on this thread");
}

cudaError_t CardCall::status() const {
  cudaError_t& fatal = device().fatal_error;
  if (fatal == cudaSuccess && is_fatal(error())) fatal = error();
  return give(fatal != cudaSuccess ? fatal : error());
}

Stream& CardCall::stream(cudaStream_t handle) const {
  require(handle != nullptr, "the default stream belongs to the host program");
  return find(device().streams, handle, "stream");
}

void CardCall::forbid_during_capture() const {
  for (const Device& any : (*this)->devices) {
    for (const Stream& stream : any.streams) {
      require(!stream.capture || stream.capturing_thread != std::this_thread::get_id(),
              "forbidden during capture");
    }
  }
}

CardCall::Memory CardCall::memory_of(const void* start, std::size_t bytes,
                                     std::string_view what) const {
  for (const Allocation& allocation : (*this)->allocations) {
    if (!allocation.holds(start)) continue;
    const std::size_t offset = static_cast<const std::byte*>(start) - allocation.bytes().data();
    require(bytes <= allocation.bytes().size() - offset, what, " is out of bounds: ", bytes,
            " bytes at offset ", offset, " of an allocation of ", allocation.bytes().size());
    if (allocation.card() == Allocation::pinned) return Memory::pinned;
    require(allocation.card() == device().index, what, " is on another card");
    return Memory::device;
  }
  require(start != nullptr && !is_reserved(start), what, " is null, freed or out of bounds");
  return Memory::pageable;
}

void CardCall::require_on_card(const void* start, std::size_t bytes, std::string_view what) const {
  require(memory_of(start, bytes, what) == Memory::device, what, " is not on the card");
}

cudaError_t CardCall::enqueue(cudaStream_t handle, Work work) const {
  Stream& target = stream(handle);
  if (device().fatal_error == cudaSuccess && is_fatal(error())) {
    work = [&fatal = device().fatal_error, met = error()] { fatal = met; };
  } else if (status() != cudaSuccess) {
    return status();
  }
  if (target.capture) {
    target.capture->push_back(std::move(work));
  } else {
    target.pending.push_back(std::move(work));
  }
  return cudaSuccess;
}

void CardCall::run(Stream& stream, std::size_t most) {
  if (stream.pending.empty()) return;
  wait_while_busy(device());
  const Running running((*this)->allocations, device().index);
  device().running = &stream;
  for (; most > 0 && !stream.pending.empty() && device().fatal_error == cudaSuccess; --most) {
    stream.pending.front()();
    stream.pending.pop_front();
    ++stream.finished;
  }
  if (stream.pending.empty()) ++device().usage.waits;
  if (device().fatal_error != cudaSuccess) stream.pending.clear();
}

void CardCall::synchronize_device() {
  const auto has_work = [](const Stream& stream) { return !stream.pending.empty(); };
  std::list<Stream>& streams = device().streams;
  // Before the walk, as another thread may change the list during the wait.
  if (std::any_of(streams.begin(), streams.end(), has_work)) wait_while_busy(device());
  for (Stream& stream : streams) run(stream);
}

}  // namespace gpt2::emulator
