#include <cmath>
#include <thread>

#include "emulator/rig.hpp"
#include "support/test.hpp"

namespace gpt2::emulator {
namespace {

using Catch::Matchers::ContainsSubstring;

/// A value that goes from pinned memory to the card and back.
struct RoundTrip {
  RoundTrip() { *in = 1; }

  void enqueue() const {
    cudaMemcpyAsync(card, in, sizeof(float), cudaMemcpyHostToDevice, stream);
    cudaMemcpyAsync(out, card, sizeof(float), cudaMemcpyDeviceToHost, stream);
  }
  cudaGraphExec_t graph(int trips = 1) {
    return rig.capture([&] {
      for (int trip = 0; trip < trips; ++trip) enqueue();
    });
  }

  Rig rig;
  cudaStream_t stream = rig.stream();
  float* in = rig.pinned(1);
  float* card = rig.on_card(1);
  float* out = rig.pinned(1);
};

TEST_CASE_METHOD(RoundTrip, "a result read without synchronising is poison", "[emulator]") {
  enqueue();
  CHECK(std::isnan(*out));
  REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
  CHECK(*out == 1);
}

TEST_CASE_METHOD(RoundTrip, "a pinned buffer reused without synchronising spoils its copy",
                 "[emulator]") {
  const bool synchronised = GENERATE(true, false);
  enqueue();
  if (synchronised) cudaStreamSynchronize(stream);
  *in = 2;
  cudaStreamSynchronize(stream);
  CHECK(*out == (synchronised ? 1 : 2));
}

TEST_CASE_METHOD(RoundTrip, "polling an event runs only what comes before it", "[emulator]") {
  cudaEvent_t event = nullptr;
  REQUIRE(cudaEventCreateWithFlags(&event, cudaEventDisableTiming) == cudaSuccess);
  cudaMemcpyAsync(card, in, sizeof(float), cudaMemcpyHostToDevice, stream);
  cudaEventRecord(event, stream);
  cudaMemcpyAsync(out, card, sizeof(float), cudaMemcpyDeviceToHost, stream);
  CHECK(cudaEventQuery(event) == cudaSuccess);
  CHECK(std::isnan(*out));
  CHECK(usage().waits == 0);
  cudaStreamSynchronize(stream);
  CHECK(usage().waits == 1);
  cudaEventDestroy(event);
}

TEST_CASE_METHOD(RoundTrip, "a graph runs at each launch, and takes many polls", "[emulator]") {
  auto* trips = graph(20);
  REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
  CHECK(std::isnan(*out));
  for (const float value : {2.0F, 3.0F}) {
    *in = value;
    REQUIRE(cudaGraphLaunch(trips, stream) == cudaSuccess);
    int polls = 0;
    while (cudaStreamQuery(stream) == cudaErrorNotReady) ++polls;
    CHECK(polls > 5);
    CHECK(*out == value);
  }
  CHECK(usage().graph_launches == 2);
  CHECK(usage().bytes_to_host == sizeof(float) * 2 * 20);
}

TEST_CASE_METHOD(RoundTrip, "a call that is forbidden during capture is a violation",
                 "[emulator]") {
  float pageable = 0;
  const std::function<void()> forbidden[] = {
      [&] { rig.on_card(1); },
      [&] { rig.pinned(1); },
      [&] { cudaFree(card); },
      [&] { cudaStreamSynchronize(stream); },
      [&] { cudaStreamQuery(stream); },
      [&] { cudaMemcpyAsync(card, &pageable, 4, cudaMemcpyHostToDevice, stream); },
      [&] { graph(); },
  };
  for (const auto& call : forbidden) {
    CHECK(violation_in(call) == "none");
    CHECK_THAT(violation_in([&] { rig.capture(call); }),
               ContainsSubstring("forbidden during capture"));
  }
}

TEST_CASE_METHOD(RoundTrip, "one thread's capture leaves other threads alone", "[emulator]") {
  rig.capture([&] {
    std::thread([&] {
      cudaSetDevice(0);
      rig.on_card(1);
    }).join();
  });
  CHECK(usage().allocations == 2);
}

TEST_CASE_METHOD(RoundTrip, "what would disturb the host program is a violation", "[emulator]") {
  CHECK(violation_in([&] { cudaStreamSynchronize(stream); }) == "none");
  CHECK_THAT(violation_in([] { cudaStreamSynchronize(nullptr); }),
             ContainsSubstring("the default stream"));
  CHECK_THAT(violation_in([&] { cudaStreamCreateWithFlags(&stream, cudaStreamDefault); }),
             ContainsSubstring("a blocking stream"));
  CHECK_THAT(violation_in([&] { cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); }),
             ContainsSubstring("thread-local"));
}

TEST_CASE_METHOD(RoundTrip, "a planned failure hits one call", "[emulator]") {
  auto* trip = graph();
  fail_call(GENERATE("cudaGraphLaunch", ""), cudaErrorLaunchOutOfResources, 2);
  CHECK(cudaGraphLaunch(trip, stream) == cudaSuccess);
  CHECK(cudaGraphLaunch(trip, stream) == cudaErrorLaunchOutOfResources);
  CHECK(cudaGraphLaunch(trip, stream) == cudaSuccess);
  CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
  CHECK(usage().bytes_to_host == 2 * sizeof(float));
  CHECK(cudaGetLastError() == cudaErrorLaunchOutOfResources);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE_METHOD(RoundTrip, "a fatal error comes with the wait, and stays", "[emulator]") {
  auto* trip = graph();
  fail_call("cudaGraphLaunch", cudaErrorIllegalAddress);
  CHECK(cudaGraphLaunch(trip, stream) == cudaSuccess);
  CHECK(cudaStreamQuery(stream) == cudaErrorIllegalAddress);
  CHECK(std::isnan(*out));
  CHECK(cudaGetLastError() == cudaErrorIllegalAddress);
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, 4) == cudaErrorIllegalAddress);
  CHECK(cudaGraphLaunch(trip, stream) == cudaErrorIllegalAddress);
}

TEST_CASE_METHOD(RoundTrip, "a busy card runs nothing until it is released", "[emulator]") {
  set_busy(true);
  enqueue();
  for (int poll = 0; poll < 10; ++poll) CHECK(cudaStreamQuery(stream) == cudaErrorNotReady);

  const std::int64_t before = calls();
  std::thread waiter([&] {
    cudaSetDevice(0);
    cudaStreamSynchronize(stream);
  });
  while (calls() < before + 2) std::this_thread::yield();
  CHECK(std::isnan(*out));
  set_busy(false);
  waiter.join();
  CHECK(*out == 1);
}

}  // namespace
}  // namespace gpt2::emulator
