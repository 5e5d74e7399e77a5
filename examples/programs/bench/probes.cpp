#include <array>
#include <cstdint>

#include "bench/machine.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

// Each instruction set has functions of its own, since a template cannot take a target as an
// argument. An empty `asm` hides a value from the compiler, which must then really compute it.
namespace cli {
namespace {

constexpr int passes = 200'000;
/// Independent sums: enough to cover each instruction's latency, and few enough for the registers.
constexpr std::size_t chains = 12;

constexpr double operations(int products_in_a_vector) {
  return 2.0 * passes * chains * products_in_a_vector;
}

/// Plain loops, as the compiler vectorises them for the oldest CPU that it supports.
template <class Value, class Sum>
double multiply_portable() {
  constexpr int lanes = 256;
  std::array<Value, lanes> weights{};
  std::array<Sum, lanes> sums{};
  Value input = 1;
  constexpr int rounds = 20'000;
  for (int round = 0; round < rounds; ++round) {
    asm volatile("" : "+m"(weights), "+m"(sums), "+m"(input));
    for (std::size_t lane = 0; lane < lanes; ++lane) sums[lane] += weights[lane] * input;
  }
  asm volatile("" : "+m"(sums));
  return 2.0 * rounds * lanes;
}

constexpr Probes portable = {"cpu (portable)", multiply_portable<float, float>,
                             multiply_portable<std::int8_t, std::int32_t>};

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics,modernize-avoid-c-arrays): the instructions are the
// point.

// With sums of the intrinsics' own integer types, g++ moves them through memory.
using Ints8 [[gnu::vector_size(32)]] = std::int32_t;
using Words16 [[gnu::vector_size(32)]] = std::uint16_t;
using Ints16 [[gnu::vector_size(64)]] = std::int32_t;

[[gnu::target("avx2,fma")]] double multiply_f32_avx2() {
  __m256 sums[chains] = {};
  __m256 input = _mm256_setzero_ps();
  for (int pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 12
    for (__m256& sum : sums) {
      asm volatile("" : "+x"(input));
      sum = _mm256_fmadd_ps(input, input, sum);
    }
  }
#pragma GCC unroll 12
  for (const __m256 sum : sums) asm volatile("" : : "x"(sum));
  return operations(8);
}

[[gnu::target("avx2")]] double multiply_int8_avx2() {
  Ints8 sums[chains] = {};
  __m256i input = _mm256_set1_epi8(1);
  const __m256i ones = _mm256_set1_epi16(1);
  for (int pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 12
    for (Ints8& sum : sums) {
      asm volatile("" : "+x"(input));
      sum += reinterpret_cast<Ints8>(_mm256_madd_epi16(_mm256_maddubs_epi16(input, input), ones));
      asm volatile("" : "+x"(sum));
    }
  }
  return operations(32);
}

[[gnu::target("avx2")]] double multiply_int8_zen2() {
  Words16 sums[chains] = {};
  __m256i input = _mm256_set1_epi8(1);
  for (int pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 6
    for (std::size_t i = 0; i < chains; i += 2) {
      asm volatile("" : "+x"(input));
      const __m256i pairs = _mm256_maddubs_epi16(input, input);
      sums[i] += reinterpret_cast<Words16>(pairs);
      sums[i + 1] += reinterpret_cast<Words16>(_mm256_srai_epi16(pairs, 8));
      asm volatile("" : "+x"(sums[i]), "+x"(sums[i + 1]));
    }
  }
  return operations(32) / 2;  // Each product takes two sums.
}

[[gnu::target("avx2,avxvnni")]] double multiply_int8_avx_vnni() {
  Ints8 sums[chains] = {};
  __m256i input = _mm256_set1_epi8(1);
  for (int pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 12
    for (Ints8& sum : sums) {
      asm volatile("" : "+x"(input));
      sum = reinterpret_cast<Ints8>(
          _mm256_dpbusd_avx_epi32(reinterpret_cast<__m256i>(sum), input, input));
    }
  }
#pragma GCC unroll 12
  for (const Ints8 sum : sums) asm volatile("" : : "x"(sum));
  return operations(32);
}

[[gnu::target("avx512f")]] double multiply_f32_avx512() {
  __m512 sums[chains] = {};
  __m512 input = _mm512_setzero_ps();
  for (int pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 12
    for (__m512& sum : sums) {
      asm volatile("" : "+v"(input));
      sum = _mm512_fmadd_ps(input, input, sum);
    }
  }
#pragma GCC unroll 12
  for (const __m512 sum : sums) asm volatile("" : : "v"(sum));
  return operations(16);
}

[[gnu::target("avx512f,avx512vnni")]] double multiply_int8_avx512() {
  Ints16 sums[chains] = {};
  __m512i input = _mm512_set1_epi32(1);
  for (int pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 12
    for (Ints16& sum : sums) {
      asm volatile("" : "+v"(input));
      sum = reinterpret_cast<Ints16>(
          _mm512_dpbusd_epi32(reinterpret_cast<__m512i>(sum), input, input));
    }
  }
#pragma GCC unroll 12
  for (const Ints16 sum : sums) asm volatile("" : : "v"(sum));
  return operations(64);
}

// NOLINTEND(portability-simd-intrinsics,modernize-avoid-c-arrays)
constexpr std::array all_probes = {
    portable,
    Probes{"cpu (avx2)", multiply_f32_avx2, multiply_int8_avx2},
    Probes{"cpu (zen2)", multiply_f32_avx2, multiply_int8_zen2},
    Probes{"cpu (avx_vnni)", multiply_f32_avx2, multiply_int8_avx_vnni},
    Probes{"cpu (avx512)", multiply_f32_avx512, multiply_int8_avx512},
};
#else
constexpr std::array all_probes = {portable};
#endif

}  // namespace

const Probes* find_probes(std::string_view device) {
  for (const Probes& probes : all_probes) {
    if (probes.device == device) return &probes;
  }
  return nullptr;
}

}  // namespace cli
