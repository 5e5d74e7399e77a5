#include "cuda/session.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <limits>
#include <thread>

#include "base/asan.hpp"
#include "base/failure.hpp"
#include "base/units.hpp"
#include "cuda/libraries.hpp"
#include "cuda/status.hpp"

namespace gpt2::cuda {
namespace {

std::atomic<bool> exiting = false;

constexpr int timed_launches = 3;
/// A launch that takes this long is not repeated. Noise is small beside it, and the user is
/// waiting.
constexpr float long_launch_microseconds = 10'000;

}  // namespace

std::unique_lock<std::mutex> Session::exclude_other_engines() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

bool Session::is_exiting() noexcept { return exiting; }

Session::Session(Card card) : card_(std::move(card)) {
  const SharedLibrary driver = open_driver();
  get_context_ = driver.find<int(CUctx_st**)>("cuCtxGetCurrent");
  set_context_ = driver.find<int(CUctx_st*)>("cuCtxSetCurrent");
  if (get_context_ == nullptr || set_context_ == nullptr) {
    fail(ErrorCode::device, "{} is not NVIDIA's driver; reinstall the driver", driver.path());
  }
  const SharedLibrary cublas = open_cublas();

  // A thread remembers cudaSetDevice. Putting the host's choice back would make a context on that
  // card, which may be someone else's, so the call is made on a thread of its own.
  cudaError_t status = cudaSuccess;
  std::thread([&] {
    status = cudaSetDevice(card_.index);
    get_context_(&context_);
  }).join();
  check(status, "starting it");

  const Visit visit(*this);
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "making a stream");
  try {
    check(cudaEventCreateWithFlags(&batch_end_, cudaEventDisableTiming), "making an event");
    check(cudaEventCreateWithFlags(&timer_start_, cudaEventDefault), "making an event");
    check(cudaEventCreateWithFlags(&timer_stop_, cudaEventDefault), "making an event");
    blas_ = std::make_unique<Blas>(cublas, card_, stream_);
  } catch (...) {
    release();
    throw;
  }
  // Exit handlers run in reverse, so this one runs before those of the libraries that just started.
  [[maybe_unused]] static const int registered = std::atexit([] { exiting = true; });
}

Session::~Session() { release(); }

void Session::release() noexcept {
  if (exiting) {
    static_cast<void>(blas_.release());
    return;
  }
  const auto alone = exclude_other_engines();
  const Visit visit(*this);
  blas_.reset();
  for (cudaEvent_t event : {batch_end_, timer_start_, timer_stop_}) {
    if (event != nullptr) cudaEventDestroy(event);
  }
  cudaStreamDestroy(stream_);
}

Session::Visit::Visit(const Session& session) noexcept : session_(session) {
  session.get_context_(&hosts_);
  if (hosts_ != session.context_) session.set_context_(session.context_);
}

Session::Visit::~Visit() {
  if (hosts_ != session_.context_) session_.set_context_(hosts_);
}

Session::Block::Block(Session& session, Kind kind, std::uint64_t bytes)
    : session_(session), kind_(kind) {
  const std::string doing = fmt::format("taking {} of {} memory", format_bytes(bytes),
                                        kind == Kind::card ? "its" : "host");
  const Visit visit(session);
  void* start = nullptr;
  session.check(kind == Kind::card ? cudaMalloc(&start, bytes) : cudaMallocHost(&start, bytes),
                doing);
  bytes_ = {static_cast<std::byte*>(start), static_cast<std::size_t>(bytes)};
  ASAN_POISON_MEMORY_REGION(start, bytes);  // An arena opens the parts that it hands out.
  if (kind == Kind::card) session.allocated_bytes_ += bytes;
}

Session::Block::~Block() {
  if (exiting) return;
  const auto alone = exclude_other_engines();
  const Visit visit(session_);
  cudaStreamSynchronize(session_.stream_);
  ASAN_UNPOISON_MEMORY_REGION(bytes_.data(), bytes_.size());
  kind_ == Kind::card ? cudaFree(bytes_.data()) : cudaFreeHost(bytes_.data());
  if (kind_ == Kind::card) session_.allocated_bytes_ -= bytes_.size();
}

std::uint64_t Session::free_bytes() const {
  const Visit visit(*this);
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for its free memory");
  return free;
}

void Session::check(cudaError_t status, std::string_view doing) const {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, since a host that shares our runtime would take it for its own.
  cuda::check(status, card_, doing);
}

void Session::DestroyGraph::operator()(cudaGraphExec_t graph) const noexcept {
  if (exiting) return;
  const auto alone = exclude_other_engines();
  const Visit visit(*session);
  cudaStreamSynchronize(session->stream_);
  cudaGraphExecDestroy(graph);
}

Session::Graph Session::record(const std::function<void()>& enqueue) const {
  constexpr std::string_view doing = "recording the forward pass";
  const Visit visit(*this);
  Graph ready(nullptr, {this});
  const auto alone = exclude_other_engines();  // It is released before `ready` can be destroyed.
  check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), doing);
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaError_t status = cudaStreamEndCapture(stream_, &graph);
  if (status == cudaSuccess && !failure)
    status = cudaGraphInstantiateWithFlags(&executable, graph, 0);
  ready.reset(executable);
  if (graph != nullptr) cudaGraphDestroy(graph);
  if (failure) std::rethrow_exception(failure);
  check(status, doing);
  check(cudaGraphUpload(executable, stream_), doing);
  return ready;
}

float Session::microseconds(const Graph& graph) const {
  constexpr std::string_view doing = "timing its kernels";
  const Visit visit(*this);
  float least = std::numeric_limits<float>::infinity();
  for (int launch = 0; launch < timed_launches; ++launch) {
    check(cudaEventRecord(timer_start_, stream_), doing);
    check(cudaGraphLaunch(graph.get(), stream_), doing);
    check(cudaEventRecord(timer_stop_, stream_), doing);
    check(cudaStreamSynchronize(stream_), doing);
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, timer_start_, timer_stop_), doing);
    least = std::min(least, 1000 * milliseconds);
    if (least >= long_launch_microseconds) break;
  }
  return least;
}

void Session::copy(void* to, std::span<const std::byte> from) const {
  const Visit visit(*this);
  check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, stream_),
        "copying the weights");
  check(cudaStreamSynchronize(stream_), "copying the weights");
}

void Session::clear(std::span<std::byte> memory) const {
  const Visit visit(*this);
  check(cudaMemsetAsync(memory.data(), 0, memory.size(), stream_), "clearing its memory");
  check(cudaStreamSynchronize(stream_), "clearing its memory");
}

}  // namespace gpt2::cuda
