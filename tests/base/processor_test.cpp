#include "base/processor.hpp"

#include "support/test.hpp"

namespace gpt2::test {
namespace {

// On Arm, `./run cross arm` tries a processor with the dot product and one without.
#if defined(GPT2_X86_64) && defined(__GNUC__)
TEST_CASE("the processor's features are those that the compiler's own check finds") {
  CHECK(processor().crc32 == (__builtin_cpu_supports("sse4.2") != 0));
  CHECK(processor().avx2 == (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")));
  CHECK(processor().avx512_vnni == (__builtin_cpu_supports("avx512vnni") != 0));
  CHECK(processor().early_zen == (__builtin_cpu_is("amdfam17h") != 0));
#ifndef __clang__  // Before version 19, it does not know this one.
  CHECK(processor().avx_vnni == (__builtin_cpu_supports("avxvnni") != 0));
#endif
}
#endif

}  // namespace
}  // namespace gpt2::test
