// Since 2.41, glibc declares C23's cospi and sinpi as noexcept, and since 2.42 rsqrt. Toolkits that
// are older declare the same functions without it, and then no kernel compiles. CudaToolkit.cmake
// puts this header ahead of glibc's for such a toolkit, so that nvcc sees only its own
// declarations.
#pragma GCC system_header

#pragma push_macro("__GLIBC_USE_IEC_60559_FUNCS_EXT_C23")
#undef __GLIBC_USE_IEC_60559_FUNCS_EXT_C23
#define __GLIBC_USE_IEC_60559_FUNCS_EXT_C23 0
#include_next <bits/mathcalls.h>
#pragma pop_macro("__GLIBC_USE_IEC_60559_FUNCS_EXT_C23")
