#include "emulator/machine.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "emulator/state.hpp"
#include "emulator/violation.hpp"

namespace gpt2::emulator {
namespace {

std::vector<Card> cards_from_environment() {
  const char* text = std::getenv("GPT2_EMULATED_CARDS");
  if (text == nullptr) return {Card{}};
  std::vector<Card> found;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',') && item != "none";) {
    int major = 0;
    int minor = 0;
    std::uint64_t memory = 0;
    std::uint64_t others = 0;
    if (std::sscanf(item.c_str(), "%d.%d:%" SCNu64 ":%" SCNu64, &major, &minor, &memory, &others) <
        3) {
      violation("GPT2_EMULATED_CARDS has \"", item, "\", and a card is written like 8.6:4096");
    }
    found.push_back({.capability = major * 10 + minor,
                     .memory_bytes = memory * mib,
                     .others_bytes = others * mib});
  }
  return found;
}

void require_nothing_held(const State& state) {
  if (!state.allocations.empty()) {
    violation("an allocation of ", state.allocations.front().bytes().size(), " bytes was leaked");
  }
  for (const Device& device : state.devices) {
    if (!device.streams.empty()) violation("a stream was leaked");
    if (!device.events.empty()) violation("an event was leaked");
    if (!device.graphs.empty()) violation("a graph was leaked");
    if (!device.executable_graphs.empty()) violation("an executable graph was leaked");
    if (!device.cublas_handles.empty()) violation("a cuBLAS handle was leaked");
  }
}

void install(State& state, const std::vector<Card>& cards) {
  require_nothing_held(state);
  state.retired_devices.splice(state.retired_devices.end(), state.devices);
  for (const Card& card : cards) {
    Device& device = state.devices.emplace_back();
    device.card = card;
    if (const char* slow = std::getenv("GPT2_EMULATED_SLOW")) device.slow_part = slow;
    device.index = static_cast<int>(state.devices.size()) - 1;
    device.usage.free_bytes = card.memory_bytes - std::min(card.others_bytes, card.memory_bytes);
  }
  state.failures.clear();
  state.calls = 0;
  state.started = false;
  last_error = cudaSuccess;
  current_device = nullptr;
}

/// Never destroyed, since a static engine may outlive anything else.
State& the_state() {
  static State* const state = [] {
    auto* made = new State;
    install(*made, cards_from_environment());
    return made;
  }();
  return *state;
}

bool names(std::string_view name, std::string_view part) {
  return !name.empty() && part.find(name) != std::string_view::npos;
}

Device& device_at(const Access& state, int index) {
  Device* device = state.find_device(index);
  if (device == nullptr) violation("the test asks for card ", index, ", and there is none");
  return *device;
}

}  // namespace

bool Device::is_defective(std::string_view part) const { return names(defective_part, part); }

bool Device::starts(std::string_view part, std::int64_t Usage::*count) {
  if (running->is_timed) {
    running->microseconds += names(slow_part, part) ? 100 : 1;
    return false;
  }
  ++(usage.*count);
  return !counting_only && !names(dead_part, part);
}

Access::Access() : state_(the_state()), lock_(state_.mutex) {}

Device* Access::find_device(int index) const {
  for (Device& device : state_.devices) {
    if (device.index == index) return &device;
  }
  return nullptr;
}

void Access::wait_while_busy(const Device& device) {
  state_.no_longer_busy.wait(lock_, [&] { return !device.busy; });
}

Machine::Machine(const std::vector<Card>& cards) {
  const Access lock;
  install(the_state(), cards);
}

Machine::~Machine() {
  const Access lock;
  install(the_state(), cards_from_environment());
}

std::vector<Card> cards() {
  std::vector<Card> found;
  const Access state;
  for (const Device& device : state->devices) found.push_back(device.card);
  return found;
}

cudaUUID_t uuid_of(int card) {
  cudaUUID_t uuid;
  std::memset(uuid.bytes, card + 1, sizeof uuid.bytes);
  return uuid;
}

Usage usage(int card) { return device_at(Access(), card).usage; }

std::int64_t calls() { return Access()->calls; }

int contexts() {
  const Access state;
  int count = 0;
  for (const Device& device : state->devices) count += device.usage.has_context ? 1 : 0;
  return count;
}

void fail_call(std::string_view name, cudaError_t error, int nth) {
  const Access state;
  state->failures.push_back({std::string(name), error, nth});
}

void set_defect(std::string_view name, int card) {
  const Access state;
  device_at(state, card).defective_part = name;
}

void set_dead(std::string_view name, int card) {
  const Access state;
  device_at(state, card).dead_part = name;
}

void set_slow(std::string_view name, int card) {
  const Access state;
  device_at(state, card).slow_part = name;
}

void set_counting_only(bool only, int card) {
  const Access state;
  device_at(state, card).counting_only = only;
}

void set_busy(bool busy, int card) {
  const Access state;
  device_at(state, card).busy = busy;
  state->no_longer_busy.notify_all();
}

}  // namespace gpt2::emulator
