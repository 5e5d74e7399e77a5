// Asks the real cuDNN for GPT-2's attention where there is no card, and prints the answer.
// usage: plan_cudnn plan|make CAPABILITY HEAD_SIZE
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "base/failure.hpp"
#include "cuda/fused_attention_cudnn.hpp"
#include "gpt2/result.hpp"

namespace {

using gpt2::cuda::FusedAttention;

/// An A100, or for sm_90 an H100, in cuDNN's words.
std::string describe(int capability) {
  const bool hopper = capability == 90;
  return nlohmann::json{{"deviceName", "the card"},
                        {"deviceVer", capability * 10},
                        {"driverVer", 13000},
                        {"cudaDeviceId", 0},
                        {"pciDeviceId", 0},
                        {"isTccDriver", 0},
                        {"supportCoopLaunch", 1},
                        {"multiProcessorCount", hopper ? 132 : 108},
                        {"warpSize", 32},
                        {"maxThreadsPerBlock", 1024},
                        {"maxThreadsPerSM", 2048},
                        {"maxCtasPerSM", 32},
                        {"maxBlockSize", {1024, 1024, 64}},
                        {"maxGridSize", {2147483647, 65535, 65535}},
                        {"regsPerBlock", 65536},
                        {"maxRegistersPerSM", 65536},
                        {"maxSharedMemoryPerBlock", 48 << 10},
                        {"maxSharedMemoryPerBlockOptin", (hopper ? 227 : 163) << 10},
                        {"reservedSharedMemoryPerBlock", 1 << 10},
                        {"oversizedSharedMemoryPerBlock", 0},
                        {"l2CacheSize", (hopper ? 50 : 40) << 20},
                        {"totalGlobalMem", std::int64_t{80} << 30},
                        {"smClockRateKHz", 1400000},
                        {"memClockRateKHz", 1500000}}
      .dump();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  gpt2::cuda::Card card;
  card.description = "the card";
  card.capability = std::stoi(argv[2]);
  const FusedAttention::Shape shape{
      .heads = 12, .head_size = std::stoi(argv[3]), .rows = 256, .text_pages = 64, .pages = 300};

  if (std::string(argv[1]) == "make") {
    FusedAttention::make(card, shape, nullptr);
  } else if (plan_cudnn_attention(card, shape, describe(card.capability)) <=
             FusedAttention::workspace_bytes) {
    std::cout << "a kernel fits the workspace\n";
  }
} catch (const gpt2::Failure& failure) {
  std::cout << (failure.error().code == gpt2::ErrorCode::device ? "device: " : "other: ")
            << failure.what() << '\n';
}
