// cuDNN's attention, by the contract in cuda/fused_attention.hpp and no more.
#include <cuda_fp16.h>

#include <cmath>
#include <numeric>

#include "base/failure.hpp"
#include "cuda/fused_attention_cudnn.hpp"
#include "emulator/call.hpp"
#include "emulator/poison.hpp"

namespace gpt2::emulator {
namespace {

using Shape = cuda::FusedAttention::Shape;
using Operands = cuda::FusedAttention::Operands;

constexpr int page_positions = 16;
constexpr std::size_t workspace_bytes = cuda::FusedAttention::workspace_bytes;

std::size_t row_bytes(const Shape& shape) { return sizeof(__half) * shape.heads * shape.head_size; }

/// One head's keys or values, to the end of the last page that is in use.
std::vector<float> read_cache(const Shape& shape, const Operands& operands, const void* cache,
                              int head) {
  const std::size_t page_size = std::size_t{page_positions} * shape.head_size;
  std::vector<float> numbers;
  for (int page = 0; page * page_positions < *operands.key_count; ++page) {
    const std::size_t index = std::size_t(head) * shape.pages + operands.page_table[page];
    for (const __half number :
         std::span(static_cast<const __half*>(cache) + index * page_size, page_size)) {
      numbers.push_back(__half2float(number));
      const bool unused = numbers.size() > std::size_t(*operands.key_count) * shape.head_size;
      if (unused && !std::isfinite(numbers.back())) violation("cuDNN: a page's end is not finite");
    }
  }
  return numbers;
}

void attend(const Shape& shape, const Operands& operands, float gain) {
  const int rows = *operands.query_count, positions = *operands.key_count, size = shape.head_size;
  if (rows < 1 || rows > std::min(shape.rows, positions) ||
      positions > shape.text_pages * page_positions) {
    violation("cuDNN: ", rows, " queries on ", positions, " positions do not fit its shape");
  }
  for (const int page : std::span(operands.page_table, shape.text_pages)) {
    if (page < 0 || page >= shape.pages) violation("cuDNN: the page table holds ", page);
  }
  poison({static_cast<std::byte*>(operands.results), shape.rows * row_bytes(shape)});
  poison({static_cast<std::byte*>(operands.workspace), workspace_bytes});

  for (int head = 0; head < shape.heads; ++head) {
    const std::vector<float> keys = read_cache(shape, operands, operands.keys, head);
    const std::vector<float> values = read_cache(shape, operands, operands.values, head);
    for (int row = 0; row < rows; ++row) {
      const std::size_t offset = (std::size_t(row) * shape.heads + head) * size;
      std::vector<float> weights(positions - rows + row + 1);
      for (int i = 0; i < size; ++i) {
        const float query = __half2float(static_cast<const __half*>(operands.queries)[offset + i]);
        for (std::size_t at = 0; at < weights.size(); ++at)
          weights[at] += query * keys[at * size + i];
      }
      const float largest = *std::max_element(weights.begin(), weights.end());
      for (float& weight : weights) weight = std::exp(weight - largest);
      const float total = std::accumulate(weights.begin(), weights.end(), 0.0F);
      for (int i = 0; i < size; ++i) {
        float sum = 0;
        for (std::size_t at = 0; at < weights.size(); ++at)
          sum += weights[at] * values[at * size + i];
        static_cast<__half*>(operands.results)[offset + i] = __float2half_rn(gain * sum / total);
      }
    }
  }
}

void check(cudaError_t status) {
  if (status != cudaSuccess) fail(ErrorCode::device, "cuDNN met CUDA's error {}", int(status));
}

class Attention final : public cuda::FusedAttention {
 public:
  Attention(const Shape& shape, cudaStream_t stream)
      : shape_(std::make_shared<Shape>(shape)), stream_(stream) {}

  void enqueue(const Operands& operands) override {
    const CardCall call("cudnnBackendExecute");
    call.require(has_run_ || !call.stream(stream_).capture,
                 "its first run loads a kernel, which is forbidden during capture");
    has_run_ = true;
    const auto require = [&](const char* name, const void* start, std::size_t bytes,
                             std::size_t alignment) {
      call.require_on_card(start, bytes, name);
      call.require(reinterpret_cast<std::uintptr_t>(start) % alignment == 0, name,
                   " is misaligned");
    };
    const std::size_t position_bytes = row_bytes(*shape_);
    const std::size_t cache_bytes = position_bytes * shape_->pages * page_positions;
    require("queries", operands.queries, position_bytes * shape_->rows, 16);
    require("results", operands.results, position_bytes * shape_->rows, 16);
    require("keys", operands.keys, cache_bytes, 16);
    require("values", operands.values, cache_bytes, 16);
    require("workspace", operands.workspace, workspace_bytes, 16);
    require("page_table", operands.page_table, sizeof(std::int32_t) * shape_->text_pages, 4);
    require("query_count", operands.query_count, sizeof(std::int32_t), 4);
    require("key_count", operands.key_count, sizeof(std::int32_t), 4);

    check(call.enqueue(stream_, [plan = std::weak_ptr(shape_), operands, &device = call.device()] {
      const auto shape = plan.lock();
      if (!shape) violation("cuDNN: its work ran after its plan was destroyed");
      attend(*shape, operands, device.is_defective("cuDNN") ? 1.05F : 1);
    }));
  }

 private:
  std::shared_ptr<Shape> shape_;
  cudaStream_t stream_;
  bool has_run_ = false;
};

}  // namespace
}  // namespace gpt2::emulator

// Takes the place of the library's own, which FusedAttention::make calls once it has judged the
// card.
std::unique_ptr<gpt2::cuda::FusedAttention> gpt2::cuda::make_cudnn_attention(
    const Card& card, const FusedAttention::Shape& shape, CUstream_st* stream) {
  const emulator::CardCall call("cudnnCreate");
  call.forbid_during_capture();
  call.require(call.device().index == card.index, "the card is not the current one");
  call.stream(stream);
  emulator::check(call.status());
  return std::make_unique<emulator::Attention>(shape, stream);
}
