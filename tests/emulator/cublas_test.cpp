#include <cublas_v2.h>

#include <cstring>
#include <random>

#include "base/shared_library.hpp"
#include "emulator/rig.hpp"
#include "support/test.hpp"

namespace gpt2::emulator {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr int m = 11;
constexpr int n = 3;
constexpr int k = 22;
constexpr std::size_t workspace_bytes = 1024;

/// Small integers, whose products and sums are exact in any order.
std::vector<float> integers(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 201) - 100;
  return values;
}

/// Two to a float, to suit the rig.
std::vector<float> as_halves(const std::vector<float>& values) {
  const std::vector<__half> halves(values.begin(), values.end());
  std::vector<float> packed(values.size() / 2);
  std::memcpy(packed.data(), halves.data(), halves.size() * sizeof(__half));
  return packed;
}

/// A right call to cublasGemmEx, for tests to spoil.
struct Gemm {
  Gemm() {
    library.find<decltype(cublasCreate_v2)>("cublasCreate_v2")(&handle);
    set_stream();
    set_workspace(workspace);
  }
  ~Gemm() { library.find<decltype(cublasDestroy_v2)>("cublasDestroy_v2")(handle); }

  void set_stream() const {
    library.find<decltype(cublasSetStream_v2)>("cublasSetStream_v2")(handle, rig.stream());
  }
  void set_workspace(void* start) const {
    library.find<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2")(handle, start,
                                                                           workspace_bytes);
  }

  std::vector<float> run(float beta = 0) const {
    using Function = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                    int, const void*, const void*, cudaDataType, int, const void*,
                                    cudaDataType, int, const void*, void*, cudaDataType, int,
                                    cublasComputeType_t, cublasGemmAlgo_t);
    const float alpha = 2;
    library.find<Function>("cublasGemmEx")(handle, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &alpha, a,
                                           a_type, lda, b, b_type, ldb, &beta, c, CUDA_R_32F, ldc,
                                           compute, CUBLAS_GEMM_DEFAULT);
    return rig.download(c, m * n);
  }

  std::vector<float> expected(float times) const {
    std::vector<float> product(m * n);
    for (int at = 0; at < m * n; ++at) {
      for (int i = 0; i < k; ++i) {
        product[at] += times * a_values[at % m * k + i] * b_values[at / m * k + i];
      }
    }
    return product;
  }

  std::string violation_after(const std::function<void()>& spoil) const {
    return violation_in([&] {
      spoil();
      run();
    });
  }

  Rig rig;
  SharedLibrary library = SharedLibrary::open("libcublas.so.13").value();
  cublasHandle_t handle = nullptr;
  float* workspace = rig.on_card(workspace_bytes);
  std::vector<float> a_values = integers(m * k, 1);
  std::vector<float> b_values = integers(n * k, 2);
  float* a = rig.upload(a_values);
  float* b = rig.upload(b_values);
  float* c = rig.on_card(m * n);
  int lda = k;
  int ldb = k;
  int ldc = m;
  cudaDataType a_type = CUDA_R_32F;
  cudaDataType b_type = CUDA_R_32F;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F_PEDANTIC;
};

TEST_CASE_METHOD(Gemm, "cuBLAS sums in f32, and reads C only for a beta", "[emulator]") {
  if (GENERATE(false, true)) {
    a = rig.upload(as_halves(a_values));
    b = rig.upload(as_halves(b_values));
    a_type = b_type = CUDA_R_16F;
    compute = CUBLAS_COMPUTE_32F;
  }
  CHECK(run(0) == expected(2));
  CHECK(run(3) == expected(2 + 3 * 2));
}

TEST_CASE_METHOD(Gemm, "a wrong leading dimension is caught", "[emulator]") {
  CHECK(violation_after([] {}) == "none");
  for (int* leading : {&lda, &ldb, &ldc}) {
    CHECK_THAT(violation_after([&] { --*leading; }), ContainsSubstring("the leading dimension"));
    CHECK_THAT(violation_after([&] { ++*leading; }), ContainsSubstring("out of bounds"));
  }

  // Inside a larger allocation, only the result can tell.
  a_values.resize(2 * a_values.size());
  a = rig.upload(a_values);
  CHECK(run() == expected(2));
  ++lda;
  CHECK(run() != expected(2));
}

TEST_CASE_METHOD(Gemm, "cuBLAS's types and pointers are checked", "[emulator]") {
  CHECK(violation_after([] {}) == "none");
  CHECK_THAT(violation_after([&] { b_type = CUDA_R_16F; }), ContainsSubstring("the types"));
  CHECK_THAT(violation_after([&] { compute = CUBLAS_COMPUTE_32F; }), ContainsSubstring("TF32"));
  CHECK_THAT(violation_after([&] { a = a_values.data(); }), ContainsSubstring("not on the card"));
  CHECK_THAT(violation_after([&] { c = b; }), ContainsSubstring("C overlaps"));
}

TEST_CASE_METHOD(Gemm, "cuBLAS needs a workspace of its own, set after the stream", "[emulator]") {
  CHECK(violation_after([&] { set_stream(), set_workspace(workspace + 64); }) == "none");
  CHECK_THAT(violation_after([&] { set_stream(); }), ContainsSubstring("no workspace"));
  CHECK_THAT(violation_after([&] { set_workspace(workspace + 32); }), ContainsSubstring("aligned"));
  CHECK_THAT(violation_after([&] { c = workspace; }), ContainsSubstring("overlaps the workspace"));
  CHECK(usage().free_bytes == 4096 * mib - context_bytes - cublas_bytes - 2 * mib * 4);
}

TEST_CASE_METHOD(Gemm, "a card with a defective cuBLAS gets a product wrong", "[emulator]") {
  const std::string defect = GENERATE("", "kernel", "cuBLAS");
  set_defect(defect);
  CHECK((run() == expected(2)) == (defect != "cuBLAS"));
}

}  // namespace
}  // namespace gpt2::emulator
