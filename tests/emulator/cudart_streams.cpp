// cudart: streams, events, graphs and launches.
#include <sys/uio.h>
#include <unistd.h>

#include <climits>
#include <cstring>
#include <map>

#include "emulator/call.hpp"
#include "emulator/symbols.hpp"
#include "emulator/threads.hpp"

using namespace gpt2::emulator;

namespace {

/// Few, so that a caller has to poll many times for one graph.
constexpr std::size_t items_per_poll = 4;

Stream& stream_to_wait_for(const CardCall& call, cudaStream_t handle) {
  Stream& stream = call.stream(handle);
  call.require(!stream.capture, "forbidden during capture");
  call.forbid_during_capture();
  return stream;
}

bool is_readable(void* address) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{address, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

/// Finding a name is slow, so it is done only on a card that tells kernels apart, and only once.
std::string name_on(const Device& device, const void* kernel, dim3 threads) {
  if (device.defective_part.empty() && device.dead_part.empty() && device.slow_part.empty()) {
    return {};
  }
  static auto& names = *new std::map<const void*, std::string>;
  std::string& name = names[kernel];
  if (name.empty()) name = function_at(kernel);
  return name + " of " + std::to_string(threads.x) + " threads";
}

Event& event_of(const CardCall& call, cudaEvent_t handle) {
  return call.find(call.device().events, handle, "event");
}

std::size_t items_until(const Event& event) {
  if (event.stream == nullptr) return 0;
  return event.items_before - std::min(event.items_before, event.stream->finished);
}

bool within(dim3 size, dim3 limit) {
  return size.x >= 1 && size.y >= 1 && size.z >= 1 && size.x <= limit.x && size.y <= limit.y &&
         size.z <= limit.z;
}

}  // namespace

void gpt2::emulator::reject_host_pointers(std::span<const std::byte> arguments,
                                          const void* kernel) {
  const Access lock;
  for (std::size_t offset = 0; offset + sizeof(void*) <= arguments.size();
       offset += sizeof(void*)) {
    void* word = nullptr;
    std::memcpy(&word, &arguments[offset], sizeof word);
    // Heap and stack lie above this, and a pair of small integers below.
    if (reinterpret_cast<std::uintptr_t>(word) < std::uintptr_t{1} << 46) continue;
    if (!is_reserved(word) && is_readable(word)) {
      violation("byte ", offset, " of the arguments points to pageable host memory, for ",
                function_at(kernel));
    }
  }
}

cudaError_t gpt2::emulator::launch_kernel(Kernel kernel, std::span<const std::byte> arguments,
                                          dim3 blocks, dim3 threads, std::size_t shared_bytes,
                                          cudaStream_t stream) {
  const CardCall call("cudaLaunchKernel");
  if (!within(blocks, {INT_MAX, 65535, 65535}) || !within(threads, {1024, 1024, 64}) ||
      threads.x * threads.y * threads.z > max_block_threads) {
    violation("a launch outside the limits: (", blocks.x, ", ", blocks.y, ", ", blocks.z,
              ") blocks of (", threads.x, ", ", threads.y, ", ", threads.z, ") threads of ",
              function_at(kernel.function));
  }
  call.require(shared_bytes == 0, "dynamic shared memory is not emulated");
  return call.enqueue(
      stream, [=, &device = call.device(), copy = std::vector(arguments.begin(), arguments.end())] {
        const std::string name = name_on(device, kernel.function, threads);
        if (!device.starts(name, &Usage::kernels)) return;
        place.defective_shuffles = device.is_defective(name);
        place.defective_handoff = device.is_defective("__ldcg");
        place.read_only_bytes = 0;
        run_grid(kernel, copy.data(), blocks, threads);
        device.usage.weight_bytes += place.read_only_bytes;
      });
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const CardCall call(__func__);
  call.require(flags == cudaStreamNonBlocking, "a blocking stream would hold up the host program");
  if (const cudaError_t error = call.status()) return error;
  *stream = reinterpret_cast<cudaStream_t>(&call.device().streams.emplace_back());
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  CardCall call(__func__);
  call.require(!call.stream(handle).capture, "forbidden during capture");
  call.run(call.stream(handle));
  call.destroy(call.device().streams, handle, "stream");
  return call.status();
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  CardCall call(__func__);
  Stream& stream = stream_to_wait_for(call, handle);
  if (call.status() == cudaSuccess) call.run(stream);
  return call.status();
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  CardCall call(__func__);
  Stream& stream = stream_to_wait_for(call, handle);
  if (call.status() == cudaSuccess && !call.device().busy) call.run(stream, items_per_poll);
  if (const cudaError_t error = call.status()) return error;
  return stream.pending.empty() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const CardCall call(__func__);
  call.require(flags == cudaEventDefault || flags == cudaEventDisableTiming,
               "flags are not emulated");
  if (const cudaError_t error = call.status()) return error;
  call.device().events.push_back({.is_for_timing = flags == cudaEventDefault});
  *event = reinterpret_cast<cudaEvent_t>(&call.device().events.back());
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  CardCall call(__func__);
  // Its record may still be queued, and refers to it.
  const Event& found = event_of(call, event);
  if (found.is_for_timing && items_until(found) > 0) call.run(*found.stream);
  call.destroy(call.device().events, event, "event");
  return call.status();
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t stream_handle) {
  const CardCall call(__func__);
  Event& event = event_of(call, handle);
  Stream& stream = call.stream(stream_handle);
  call.require(!stream.capture, "events in graphs are not emulated");
  const auto reach = [&event, &stream, is_for_timing = event.is_for_timing] {
    if (!is_for_timing) return;
    event.microseconds = stream.microseconds;
    stream.is_timed = !stream.is_timed;
  };
  if (const cudaError_t error = call.enqueue(stream_handle, reach)) return error;
  event.stream = &stream;
  event.items_before = stream.finished + stream.pending.size();
  return cudaSuccess;
}

/// Runs nothing that comes after the event, so a result that is read too early is stale.
cudaError_t cudaEventQuery(cudaEvent_t handle) {
  CardCall call(__func__);
  call.forbid_during_capture();
  const Event& event = event_of(call, handle);
  if (call.status() == cudaSuccess && !call.device().busy && items_until(event) > 0) {
    call.run(*event.stream, std::min(items_per_poll, items_until(event)));
  }
  if (const cudaError_t error = call.status()) return error;
  return items_until(event) == 0 ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const CardCall call("cudaEventElapsedTime");  // Some toolkits rename the function.
  if (const cudaError_t error = call.status()) return error;
  for (const Event* event : {&event_of(call, start), &event_of(call, end)}) {
    call.require(event->is_for_timing && event->stream != nullptr && items_until(*event) == 0,
                 "both events must be for timing, and reached");
  }
  *milliseconds = (event_of(call, end).microseconds - event_of(call, start).microseconds) / 1000;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  const CardCall call(__func__);
  call.forbid_during_capture();
  *attributes = {};
  return call.status();
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  const CardCall call(__func__);
  Stream& stream = call.stream(handle);
  call.require(!stream.capture, "forbidden during capture");
  call.require(mode == cudaStreamCaptureModeThreadLocal,
               "only thread-local capture leaves the host program's threads alone");
  if (const cudaError_t error = call.status()) return error;
  stream.capture.emplace();
  stream.capturing_thread = std::this_thread::get_id();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  const CardCall call(__func__);
  Stream& stream = call.stream(handle);
  call.require(stream.capture && stream.capturing_thread == std::this_thread::get_id(),
               "this thread is not capturing the stream");
  Graph captured = std::move(*stream.capture);
  stream.capture.reset();
  *graph = nullptr;
  if (const cudaError_t error = call.status()) return error;
  *graph = reinterpret_cast<cudaGraph_t>(&call.device().graphs.emplace_back(std::move(captured)));
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t handle,
                                          unsigned long long flags) {
  const CardCall call(__func__);
  call.require(flags == 0, "flags are not emulated");
  Device& device = call.device();
  const Graph& graph = call.find(device.graphs, handle, "graph");
  if (const cudaError_t error = call.status()) return error;
  *executable = reinterpret_cast<cudaGraphExec_t>(&device.executable_graphs.emplace_back(graph));
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  const CardCall call(__func__);
  call.find(call.device().executable_graphs, executable, "executable graph");
  call.require(!call.stream(stream).capture, "forbidden during capture");
  return call.status();
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  const CardCall call(__func__);
  const Graph& graph = call.find(call.device().executable_graphs, executable, "executable graph");
  Stream& stream = call.stream(handle);
  call.require(!stream.capture, "forbidden during capture");
  // The launch is an item of its own, which a planned failure replaces.
  if (const cudaError_t error = call.enqueue(handle, [] {})) return error;
  stream.pending.insert(stream.pending.end(), graph.begin(), graph.end());
  ++call.device().usage.graph_launches;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const CardCall call(__func__);
  call.destroy(call.device().graphs, graph, "graph");
  return call.status();
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  const CardCall call(__func__);
  call.destroy(call.device().executable_graphs, executable, "executable graph");
  return call.status();
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
