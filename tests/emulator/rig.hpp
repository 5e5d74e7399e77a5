// What the emulator's own tests stand on.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string>
#include <vector>

#include "emulator/machine.hpp"

namespace gpt2::emulator {

/// Runs the action in a child process. Gives "none" if that ends well, and else what it reported.
std::string violation_in(const std::function<void()>& action);

/// A machine with a context and a stream on its first card. It frees what it hands out.
class Rig {
 public:
  explicit Rig(const std::vector<Card>& cards = {Card{}});
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig();

  cudaStream_t stream() const { return stream_; }

  float* on_card(std::size_t count);
  float* pinned(std::size_t count);
  float* upload(const std::vector<float>& values);
  /// Waits for the stream.
  std::vector<float> download(const float* values, std::size_t count) const;
  /// The graph of what `enqueue` puts in the stream.
  cudaGraphExec_t capture(const std::function<void()>& enqueue);

 private:
  Machine machine_;
  cudaStream_t stream_ = nullptr;
  std::vector<std::function<void()>> releases_;
};

}  // namespace gpt2::emulator
