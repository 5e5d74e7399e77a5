// libcublas: handles, and the rules of the one product that the library uses.
#include <cublas_v2.h>

#include "emulator/call.hpp"
#include "emulator/libraries.hpp"
#include "emulator/poison.hpp"
#include "emulator/product.hpp"

namespace gpt2::emulator {
namespace {

cublasStatus_t status_of(cudaError_t error) {
  if (error == cudaSuccess) return CUBLAS_STATUS_SUCCESS;
  return error == cudaErrorMemoryAllocation ? CUBLAS_STATUS_ALLOC_FAILED
                                            : CUBLAS_STATUS_EXECUTION_FAILED;
}

Cublas& find(const CardCall& call, cublasHandle_t handle) {
  return call.find(call.device().cublas_handles, handle, "cuBLAS handle");
}

cublasStatus_t create(cublasHandle_t* handle) {
  const CardCall call("cublasCreate_v2");
  call.forbid_during_capture();
  if (const cudaError_t error = call.status()) return status_of(error);
  Device& device = call.device();
  if (device.usage.free_bytes < cublas_bytes) return CUBLAS_STATUS_ALLOC_FAILED;
  device.usage.free_bytes -= cublas_bytes;
  *handle = reinterpret_cast<cublasHandle_t>(&device.cublas_handles.emplace_back());
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(cublasHandle_t handle) {
  CardCall call("cublasDestroy_v2");
  call.forbid_during_capture();
  call.synchronize_device();
  call.destroy(call.device().cublas_handles, handle, "cuBLAS handle");
  call.device().usage.free_bytes += cublas_bytes;
  return status_of(call.status());
}

cublasStatus_t set_stream(cublasHandle_t handle, cudaStream_t stream) {
  const CardCall call("cublasSetStream_v2");
  call.stream(stream);
  if (const cudaError_t error = call.status()) return status_of(error);
  find(call, handle) = {.stream = stream, .workspace = {}};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_workspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  const CardCall call("cublasSetWorkspace_v2");
  call.require_on_card(workspace, bytes, "the workspace");
  call.require(reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0,
               "the workspace is not aligned to 256 bytes");
  if (const cudaError_t error = call.status()) return status_of(error);
  find(call, handle).workspace = {static_cast<std::byte*>(workspace), bytes};
  return CUBLAS_STATUS_SUCCESS;
}

/// The bytes that a matrix spans, which are checked to be on the card.
std::span<const std::byte> operand(const CardCall& call, const char* name, const void* start,
                                   std::size_t item_bytes, int rows, int columns, int leading) {
  call.require(leading >= rows, "the leading dimension of ", name, " is ", leading, ", below ",
               rows);
  call.require(reinterpret_cast<std::uintptr_t>(start) % item_bytes == 0, name, " is misaligned");
  const std::size_t bytes = (std::size_t(columns - 1) * leading + rows) * item_bytes;
  call.require_on_card(start, bytes, name);
  return {static_cast<const std::byte*>(start), bytes};
}

bool overlap(std::span<const std::byte> one, std::span<const std::byte> other) {
  return one.data() < other.data() + other.size() && other.data() < one.data() + one.size();
}

float scalar(const CardCall& call, const void* address, const char* name) {
  call.require(call.memory_of(address, sizeof(float), name) != CardCall::Memory::device, name,
               " must be on the host");
  return *static_cast<const float*>(address);
}

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t a_operation,
                    cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                    const void* a, cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                    int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                    cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  const CardCall call("cublasGemmEx");
  const Cublas& cublas = find(call, handle);
  call.require(!cublas.workspace.empty(),
               "no workspace is set, so cuBLAS would allocate: cublasSetStream resets it");
  call.require(a_operation == CUBLAS_OP_T && b_operation == CUBLAS_OP_N,
               "only A transposed and B not is emulated");
  const bool halves = a_type == CUDA_R_16F;
  call.require((halves || a_type == CUDA_R_32F) && b_type == a_type && c_type == CUDA_R_32F,
               "the types must be f32 x f32 or f16 x f16, into f32");
  call.require(compute == CUBLAS_COMPUTE_32F_PEDANTIC || (halves && compute == CUBLAS_COMPUTE_32F),
               "the compute type must be 32F for f16, and 32F_PEDANTIC for f32 to keep TF32 off");
  call.require(m > 0 && n > 0 && k > 0, "the product is empty: ", m, " x ", n, " x ", k);

  const std::size_t item_bytes = halves ? 2 : 4;
  const auto a_bytes = operand(call, "A", a, item_bytes, k, m, lda);
  const auto b_bytes = operand(call, "B", b, item_bytes, k, n, ldb);
  const auto c_bytes = operand(call, "C", c, sizeof(float), m, n, ldc);
  call.require(!overlap(c_bytes, a_bytes) && !overlap(c_bytes, b_bytes), "C overlaps A or B");
  for (const auto bytes : {a_bytes, b_bytes, c_bytes}) {
    call.require(!overlap(bytes, cublas.workspace), "a matrix overlaps the workspace");
  }

  const Product product{m,
                        n,
                        k,
                        halves,
                        a,
                        lda,
                        b,
                        ldb,
                        static_cast<float*>(c),
                        ldc,
                        scalar(call, alpha, "alpha"),
                        scalar(call, beta, "beta")};
  const auto work = [product, workspace = cublas.workspace, &device = call.device()] {
    const char* name = product.halves ? "cuBLAS f16" : "cuBLAS f32";
    if (!device.starts(name, &Usage::products)) return;
    // Its two ends are enough to expose whoever else keeps something there.
    const std::size_t end_bytes = std::min<std::size_t>(workspace.size(), 4096);
    poison(workspace.first(end_bytes));
    poison(workspace.last(end_bytes));
    Product computed = product;
    if (device.is_defective(name)) computed.alpha *= 1.05F;
    multiply(computed);
  };
  return status_of(call.enqueue(cublas.stream, work));
}

cublasStatus_t get_property(libraryPropertyType property, int* value) {
  const Call call("cublasGetProperty");
  *value = property == MAJOR_VERSION   ? CUBLAS_VER_MAJOR
           : property == MINOR_VERSION ? CUBLAS_VER_MINOR
                                       : CUBLAS_VER_PATCH;
  return CUBLAS_STATUS_SUCCESS;
}

const char* status_string(cublasStatus_t status) {
  const Call call("cublasGetStatusString");
  if (status == CUBLAS_STATUS_SUCCESS) return "success";
  return status == CUBLAS_STATUS_ALLOC_FAILED ? "the resource allocation failed"
                                              : "the function failed to launch on the GPU";
}

const StandIn cublas_library("libcublas.so", {{"cublasCreate_v2", create},
                                              {"cublasDestroy_v2", destroy},
                                              {"cublasSetStream_v2", set_stream},
                                              {"cublasSetWorkspace_v2", set_workspace},
                                              {"cublasGemmEx", gemm},
                                              {"cublasGetProperty", get_property},
                                              {"cublasGetStatusString", status_string}});

}  // namespace
}  // namespace gpt2::emulator
