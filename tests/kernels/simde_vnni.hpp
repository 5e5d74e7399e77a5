// The AVX-VNNI primitives for a processor that has only AVX2.
#pragma once

#include <immintrin.h>
#include <simde/x86/avx512/dpbusd.h>

#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32  // NOLINT(readability-identifier-naming)

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd/avx_vnni.hpp"

namespace gpt2::kernels::simde_vnni {
extern const Kernels table;
}
