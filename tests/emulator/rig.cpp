#include "emulator/rig.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <stdexcept>

namespace gpt2::emulator {
namespace {

void succeed(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorName(status));
}

[[noreturn]] void run_as_child(const std::function<void()>& action, int report) noexcept {
  dup2(report, STDERR_FILENO);
  // In place of Catch2's handler, and of a core dump.
  std::signal(SIGABRT, [](int) { _exit(1); });
  action();
  _exit(0);
}

}  // namespace

std::string violation_in(const std::function<void()>& action) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::runtime_error("cannot make a pipe");
  std::fflush(nullptr);  // Or the child may print what is buffered a second time.
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child == 0) run_as_child(action, ends[1]);
  close(ends[1]);
  std::string report;
  std::array<char, 4096> chunk{};
  for (ssize_t size = 0; (size = read(ends[0], chunk.data(), chunk.size())) > 0;) {
    report.append(chunk.data(), size);
  }
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  return status == 0 ? "none" : report;
}

Rig::Rig(const std::vector<Card>& cards) : machine_(cards) {
  succeed(cudaSetDevice(0));
  succeed(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
}

Rig::~Rig() {
  cudaSetDevice(0);
  cudaStreamDestroy(stream_);
  for (const auto& release : releases_) release();
}

float* Rig::on_card(std::size_t count) {
  void* memory = nullptr;
  succeed(cudaMalloc(&memory, count * sizeof(float)));
  releases_.emplace_back([memory] { cudaFree(memory); });
  return static_cast<float*>(memory);
}

float* Rig::pinned(std::size_t count) {
  void* memory = nullptr;
  succeed(cudaMallocHost(&memory, count * sizeof(float)));
  releases_.emplace_back([memory] { cudaFreeHost(memory); });
  return static_cast<float*>(memory);
}

float* Rig::upload(const std::vector<float>& values) {
  float* memory = on_card(values.size());
  succeed(cudaMemcpyAsync(memory, values.data(), values.size() * sizeof(float),
                          cudaMemcpyHostToDevice, stream_));
  return memory;
}

std::vector<float> Rig::download(const float* values, std::size_t count) const {
  std::vector<float> copy(count);
  succeed(
      cudaMemcpyAsync(copy.data(), values, count * sizeof(float), cudaMemcpyDeviceToHost, stream_));
  succeed(cudaStreamSynchronize(stream_));
  return copy;
}

cudaGraphExec_t Rig::capture(const std::function<void()>& enqueue) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  succeed(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
  enqueue();
  succeed(cudaStreamEndCapture(stream_, &graph));
  succeed(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  succeed(cudaGraphDestroy(graph));
  releases_.emplace_back([executable] { cudaGraphExecDestroy(executable); });
  return executable;
}

}  // namespace gpt2::emulator
