// The one product that cuBLAS does for us.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/shared_library.hpp"
#include "cuda/card.hpp"

namespace gpt2::cuda {

/// All its calls need the card's context. They fail as `device`, or as `out_of_memory`.
class Blas {
 public:
  Blas(const SharedLibrary& cublas, const Card& card, cudaStream_t stream);
  ~Blas();

  /// NVIDIA advises this before sm_90, and 32 MiB from then on. cuBLAS works with either. One size
  /// for all cards makes a plan the same with a card and without.
  static constexpr std::uint64_t workspace_bytes = 4 << 20;
  void use_workspace(std::span<std::byte> memory) const;

  /// to[row][output] = inputs[row] · weights[output], summed and written in f32.
  struct Product {
    bool half;  ///< Whether the weights and inputs are f16, or else f32.
    const void* weights;
    const void* inputs;
    int outputs;
    int rows;
    int columns;
    bool adds;  ///< To what is there.
    float* to;
    std::size_t to_stride;
  };
  void enqueue(const Product& product) const;

 private:
  struct Library;
  std::unique_ptr<Library> library_;
};

}  // namespace gpt2::cuda
