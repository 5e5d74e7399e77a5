// One call into a stand-in for NVIDIA's libraries, and the rules that such calls share.
#pragma once

#include <algorithm>
#include <limits>

#include "emulator/state.hpp"
#include "emulator/violation.hpp"

namespace gpt2::emulator {

bool is_fatal(cudaError_t error);

/// A call that needs no context.
class Call : public Access {
 public:
  explicit Call(std::string_view name) : Call(name, false) {}

  /// The error that the test has planned for this call.
  cudaError_t error() const { return error_; }
  /// Notes an error for cudaGetLastError, and returns it.
  static cudaError_t give(cudaError_t error);

  template <class... Parts>
  void require(bool rule, const Parts&... otherwise) const {
    if (!rule) violation(name_, ": ", otherwise...);
  }

 protected:
  Call(std::string_view name, bool needs_context);

 private:
  std::string_view name_;
  cudaError_t error_ = cudaSuccess;
};

/// A call on the current context.
class CardCall : public Call {
 public:
  explicit CardCall(std::string_view name);

  Device& device() const { return *current_device; }

  /// The planned error, or the fatal one that the card has met.
  cudaError_t status() const;

  template <class Item>
  Item& find(std::list<Item>& items, const void* handle, std::string_view kind) const {
    const auto found = std::find_if(items.begin(), items.end(), is<Item>(handle));
    require(found != items.end(), "the current context has no such ", kind);
    return *found;
  }

  template <class Item>
  void destroy(std::list<Item>& items, const void* handle, std::string_view kind) const {
    items.remove_if(is<Item>(&find(items, handle, kind)));
  }

  Stream& stream(cudaStream_t handle) const;
  void forbid_during_capture() const;

  enum class Memory { device, pinned, pageable };
  /// The range must lie within one allocation, or wholly outside them.
  Memory memory_of(const void* start, std::size_t bytes, std::string_view what) const;
  void require_on_card(const void* start, std::size_t bytes, std::string_view what) const;

  /// The work runs when the stream is polled or waited for, or each time that its graph does.
  cudaError_t enqueue(cudaStream_t handle, Work work) const;
  /// Runs what is pending, up to `most` items.
  void run(Stream& stream, std::size_t most = std::numeric_limits<std::size_t>::max());
  void synchronize_device();

 private:
  template <class Item>
  static auto is(const void* handle) {
    return [handle](const Item& item) { return &item == handle; };
  }
};

}  // namespace gpt2::emulator
