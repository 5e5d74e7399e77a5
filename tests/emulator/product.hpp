// The arithmetic of cublasGemmEx.
#pragma once

namespace gpt2::emulator {

/// c[j * ldc + i] = alpha * (a + i * lda) . (b + j * ldb) + beta * c[j * ldc + i], summed in f32.
struct Product {
  int m, n, k;
  bool halves;  ///< Whether `a` and `b` hold f16.
  const void* a;
  int lda;
  const void* b;
  int ldb;
  float* c;
  int ldc;
  float alpha;
  float beta;  ///< At 0, `c` is not read.
};

void multiply(const Product& product);

}  // namespace gpt2::emulator
