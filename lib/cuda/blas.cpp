#include "cuda/blas.hpp"

#include <cublas_v2.h>

#include "base/failure.hpp"
#include "cuda/status.hpp"

namespace gpt2::cuda {
namespace {

/// The header overloads this name for C++.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);

}  // namespace

struct Blas::Library {
  template <class Function>
  Function* find(const char* name) const {
    if (auto* function = file.find<Function>(name)) return function;
    fail(ErrorCode::device, "{} has no {}; reinstall cuBLAS", file.path(), name);
  }

  void check(cublasStatus_t status, std::string_view doing) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    if (status == CUBLAS_STATUS_ALLOC_FAILED) cuda::check(cudaErrorMemoryAllocation, card, doing);
    fail(ErrorCode::device,
         "{} failed on {} while {}: {}; see that the card has memory free, and run doctor",
         file.path(), card.description, doing, describe(status));
  }

  SharedLibrary file;
  Card card;
  cublasHandle_t handle = nullptr;
  decltype(cublasGetStatusString)* describe =
      find<decltype(cublasGetStatusString)>("cublasGetStatusString");
  decltype(cublasDestroy_v2)* destroy = find<decltype(cublasDestroy_v2)>("cublasDestroy_v2");
  GemmEx* multiply = find<GemmEx>("cublasGemmEx");
};

Blas::Blas(const SharedLibrary& cublas, const Card& card, cudaStream_t stream)
    : library_(new Library{.file = cublas, .card = card}) {
  const auto create = library_->find<decltype(cublasCreate_v2)>("cublasCreate_v2");
  const auto set_stream = library_->find<decltype(cublasSetStream_v2)>("cublasSetStream_v2");
  library_->check(create(&library_->handle), "starting cuBLAS");
  const cublasStatus_t status = set_stream(library_->handle, stream);
  if (status != CUBLAS_STATUS_SUCCESS) library_->destroy(library_->handle);
  library_->check(status, "starting cuBLAS");
}

Blas::~Blas() { library_->destroy(library_->handle); }

void Blas::use_workspace(std::span<std::byte> memory) const {
  const auto set = library_->find<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2");
  library_->check(set(library_->handle, memory.data(), memory.size()), "setting its workspace");
}

void Blas::enqueue(const Product& product) const {
  const float one = 1;
  const float kept = product.adds ? 1 : 0;
  const cudaDataType type = product.half ? CUDA_R_16F : CUDA_R_32F;
  // Pedantic keeps TF32 off, whatever the environment says.
  const cublasComputeType_t compute =
      product.half ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32F_PEDANTIC;
  // cuBLAS counts by columns, so it sees each of our matrices transposed.
  library_->check(
      library_->multiply(library_->handle, CUBLAS_OP_T, CUBLAS_OP_N, product.outputs, product.rows,
                         product.columns, &one, product.weights, type, product.columns,
                         product.inputs, type, product.columns, &kept, product.to, CUDA_R_32F,
                         static_cast<int>(product.to_stride), compute, CUBLAS_GEMM_DEFAULT),
      "multiplying");
}

}  // namespace gpt2::cuda
