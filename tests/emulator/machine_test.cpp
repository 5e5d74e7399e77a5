#include "emulator/machine.hpp"

#include <cuda.h>

#include <cstdlib>
#include <thread>

#include "base/shared_library.hpp"
#include "emulator/libraries.hpp"
#include "emulator/rig.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"

namespace gpt2::emulator {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("listing the cards makes no context, and choosing one does", "[emulator]") {
  const Machine machine({Card{}, {.name = "Old", .capability = 61}, {.memory_bytes = mib}});
  int count = 0;
  cudaDeviceProp properties{};
  REQUIRE(cudaGetDeviceCount(&count) == cudaSuccess);
  REQUIRE(cudaGetDeviceProperties(&properties, 1) == cudaSuccess);
  CHECK(count == 3);
  CHECK(std::string(properties.name) == "Old");
  CHECK(properties.major == 6);
  CHECK(properties.minor == 1);
  CHECK(calls() == 2);
  CHECK(contexts() == 0);

  CHECK(cudaSetDevice(3) == cudaErrorInvalidDevice);
  CHECK(cudaSetDevice(2) == cudaErrorMemoryAllocation);
  CHECK(cudaSetDevice(1) == cudaSuccess);
  CHECK(contexts() == 1);
  CHECK(usage(1).has_context);
}

TEST_CASE("a machine without cards leaves the count unwritten", "[emulator]") {
  const Machine machine(std::vector<Card>{});
  int count = -1;
  CHECK(cudaGetDeviceCount(&count) == cudaErrorNoDevice);
  CHECK(count == -1);
}

TEST_CASE("without a Machine, the cards come from the environment", "[emulator]") {
  const auto cards_for = [](const char* setting) {
    setenv("GPT2_EMULATED_CARDS", setting, 1);
    { const Machine reads_it_at_its_end; }
    unsetenv("GPT2_EMULATED_CARDS");
    return cards();
  };
  const Machine restore;
  CHECK(cards_for("none").empty());
  const auto two = cards_for("8.6:4096,6.1:2048:512");
  REQUIRE(two.size() == 2);
  CHECK(two[0].others_bytes == 0);
  CHECK(two[1].capability == 61);
  CHECK(two[1].memory_bytes == 2048 * mib);
  CHECK(two[1].others_bytes == 512 * mib);
  CHECK_THAT(violation_in([&] { cards_for("big"); }), ContainsSubstring("written like"));
}

TEST_CASE("a stream or memory works only under its own context", "[emulator]") {
  Rig rig({Card{}, Card{}});
  float* memory = rig.on_card(1);
  const auto driver = SharedLibrary::open("libcuda.so.1");
  REQUIRE(driver);
  auto* get_current = driver->find<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  auto* set_current = driver->find<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");

  CUcontext first = nullptr;
  CUcontext second = nullptr;
  REQUIRE(get_current(&first) == CUDA_SUCCESS);
  REQUIRE(cudaSetDevice(1) == cudaSuccess);
  REQUIRE(get_current(&second) == CUDA_SUCCESS);
  CUcontext of_new_thread = first;
  std::thread([&] { get_current(&of_new_thread); }).join();
  CHECK(of_new_thread == nullptr);

  const auto under = [&](CUcontext context, const std::function<void()>& use) {
    set_current(context);
    return violation_in(use);
  };
  const auto poll = [&] { cudaStreamQuery(rig.stream()); };
  const auto clear = [&] { cudaMemsetAsync(memory, 0, 4, rig.stream()); };
  CHECK(under(first, poll) == "none");
  CHECK(under(first, clear) == "none");
  CHECK_THAT(under(second, poll), ContainsSubstring("no such stream"));
  CHECK_THAT(under(second, clear), ContainsSubstring("on another card"));
  CHECK_THAT(under(nullptr, poll), ContainsSubstring("no context is current"));
}

TEST_CASE("what is still held when a Machine ends is a violation", "[emulator]") {
  const auto leaving = [](auto make) {
    return violation_in([&] {
      const Rig rig;
      make();
    });
  };
  void* memory = nullptr;
  cudaStream_t stream = nullptr;
  CHECK(leaving([] {}) == "none");
  CHECK_THAT(leaving([&] { cudaMalloc(&memory, 4); }), ContainsSubstring("4 bytes was leaked"));
  CHECK_THAT(leaving([&] { cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); }),
             ContainsSubstring("a stream was leaked"));
}

TEST_CASE("the emulator's own allocations are not the library's", "[emulator]") {
  Rig rig;
  float* memory = rig.on_card(1);
  const float pageable = 1;
  std::int64_t allocations = 0;
  {
    const test::HeapWatch watch(0);
    cudaMemcpyAsync(memory, &pageable, sizeof pageable, cudaMemcpyHostToDevice, rig.stream());
    cudaStreamSynchronize(rig.stream());
    allocations = test::HeapWatch::allocations();
    CHECK(test::HeapWatch::held_bytes() == 0);
  }
  CHECK(allocations == 0);
  CHECK(rig.download(memory, 1)[0] == 1);
}

TEST_CASE("a library can be opened only while it has a stand-in", "[emulator]") {
  {
    const StandIn stand_in("libm.so", {{"answer", +[] { return 42; }}});
    const auto library = SharedLibrary::open("/anywhere/libm.so.6");
    REQUIRE(library);
    CHECK(library->find<int()>("answer")() == 42);
    CHECK(library->find<double(double)>("cos") == nullptr);
  }
  std::string why;
  CHECK_FALSE(SharedLibrary::open("libm.so.6", &why));
  CHECK_THAT(why, ContainsSubstring("libm.so.6"));
}

}  // namespace
}  // namespace gpt2::emulator
