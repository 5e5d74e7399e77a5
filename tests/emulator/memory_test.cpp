#include <bit>
#include <cmath>
#include <cstdint>

#include "emulator/rig.hpp"
#include "support/test.hpp"

namespace gpt2::emulator {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("fresh memory is aligned, and NaN in f32 and in f16", "[emulator]") {
  const std::size_t count = GENERATE(3, 1'500'001);
  Rig rig;
  const float* memory = rig.on_card(count);
  CHECK(reinterpret_cast<std::uintptr_t>(memory) % 256 == 0);
  for (const float value : {rig.download(memory, 1)[0], rig.download(memory + count - 1, 1)[0],
                            rig.pinned(count)[count / 2]}) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    CHECK(std::isnan(value));
    CHECK((bits >> 16 & 0x7FFF) > 0x7C00);
    CHECK((bits & 0x7FFF) > 0x7C00);
  }
}

TEST_CASE("the host may touch pinned memory within its bounds, and no other", "[emulator]") {
  const auto touching = [](auto choose) {
    return violation_in([&] {
      Rig rig;
      *static_cast<volatile float*>(choose(rig)) = 1;
    });
  };
  CHECK(touching([](Rig& rig) { return rig.pinned(10) + 9; }) == "none");
  CHECK_THAT(touching([](Rig& rig) { return rig.pinned(10) + 10; }),
             ContainsSubstring("out of bounds"));
  CHECK_THAT(touching([](Rig& rig) { return rig.on_card(10); }),
             ContainsSubstring("the host touched"));
  const auto used = [](Rig& rig) {
    float* memory = rig.upload({1});
    rig.download(memory, 1);
    return memory;
  };
  CHECK_THAT(touching(used), ContainsSubstring("the host touched"));
}

TEST_CASE("each of many cards hides its memory from the host", "[emulator]") {
  const Machine machine(std::vector<Card>(8));
  for (int card = 0; card < 8; ++card) {
    cudaStream_t stream = nullptr;
    void* memory = nullptr;
    cudaSetDevice(card);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(&memory, 1);
    cudaMemsetAsync(memory, 0, 1, stream);
    CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
    CHECK_THAT(violation_in([&] { *static_cast<volatile char*>(memory) = 1; }),
               ContainsSubstring("the host touched"));
    cudaFree(memory);
    cudaStreamDestroy(stream);
  }
}

TEST_CASE("a copy must stay in bounds and go the way that it says", "[emulator]") {
  Rig rig;
  float* card = rig.on_card(8);
  float* host = rig.pinned(8);
  const auto copying = [&](float* to, const float* from, int count, cudaMemcpyKind kind) {
    return violation_in([&] {
      cudaMemcpyAsync(to, from, count * sizeof(float), kind, rig.stream());
      cudaStreamSynchronize(rig.stream());
    });
  };
  CHECK(copying(card, host, 8, cudaMemcpyHostToDevice) == "none");
  CHECK(copying(card + 4, card, 4, cudaMemcpyDeviceToDevice) == "none");
  CHECK_THAT(copying(card + 1, host, 8, cudaMemcpyHostToDevice),
             ContainsSubstring("the destination is out of bounds"));
  CHECK_THAT(copying(host, card + 8, 1, cudaMemcpyDeviceToHost),
             ContainsSubstring("the source is null, freed or out of bounds"));
  CHECK_THAT(copying(card, host, 8, cudaMemcpyDeviceToHost), ContainsSubstring("direction"));
  CHECK_THAT(copying(card + 3, card, 4, cudaMemcpyDeviceToDevice), ContainsSubstring("overlap"));

  const auto clearing = [&](float* memory, std::size_t bytes) {
    return violation_in([&] { cudaMemsetAsync(memory, 0, bytes, rig.stream()); });
  };
  CHECK(clearing(card, 32) == "none");
  CHECK_THAT(clearing(card, 33), ContainsSubstring("out of bounds"));
  CHECK_THAT(clearing(host, 32), ContainsSubstring("not on the card"));
}

TEST_CASE("memory cannot be used once it is freed, even by a graph", "[emulator]") {
  const auto after_free = [](auto use) {
    return violation_in([&] {
      Rig rig;
      void* memory = nullptr;
      cudaMalloc(&memory, 4);
      auto* graph = rig.capture([&] { cudaMemsetAsync(memory, 0, 4, rig.stream()); });
      cudaGraphLaunch(graph, rig.stream());
      cudaFree(memory);
      use(memory, graph, rig.stream());
    });
  };
  CHECK(after_free([](auto...) {}) == "none");
  CHECK_THAT(after_free([](void* memory, auto...) { cudaFree(memory); }),
             ContainsSubstring("no such allocation"));
  CHECK_THAT(after_free([](void*, auto graph, auto stream) { cudaGraphLaunch(graph, stream); }),
             ContainsSubstring("freed"));
}

TEST_CASE("a card's memory goes to others, the context and allocations", "[emulator]") {
  Rig rig({{.memory_bytes = 1000 * mib, .others_bytes = 300 * mib}});
  const std::uint64_t room = 700 * mib - context_bytes;
  std::size_t free = 0;
  std::size_t total = 0;
  REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
  CHECK(free == room);
  CHECK(total == 1000 * mib);

  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, room + 1) == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
  REQUIRE(cudaMalloc(&memory, room) == cudaSuccess);
  CHECK(usage().free_bytes == 0);
  CHECK(cudaFree(memory) == cudaSuccess);

  rig.download(rig.on_card(5), 3);
  CHECK(usage().free_bytes == room - 2 * mib);
  CHECK(usage().live_bytes == 20);
  CHECK(usage().peak_bytes == room);
  CHECK(usage().allocations == 2);
  CHECK(usage().bytes_to_host == 12);
}

}  // namespace
}  // namespace gpt2::emulator
