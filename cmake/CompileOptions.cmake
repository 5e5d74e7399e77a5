# The folder that holds this system's own code, in lib/base and examples/programs/system.
if(WIN32)
  set(GPT2_SYSTEM windows)
else()
  set(GPT2_SYSTEM posix)
endif()

# Applied target by target, so that a host project's own flags stay as they are.
function(gpt2_compile_options target)
  set_property(GLOBAL APPEND PROPERTY GPT2_TARGETS ${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  # A compiler that fuses a * b + c on its own would give each machine different bits.
  if(MSVC)
    # The warnings about narrowing, and about g++'s pragmas and attributes, are turned off.
    target_compile_options(${target} PRIVATE
      /fp:precise $<$<CXX_COMPILER_ID:Clang>:/clang:-ffp-contract=off>
      /permissive- /utf-8 /bigobj /W3 /wd4244 /wd4267 /wd4305 /wd4068 /wd5030
      $<$<BOOL:${GPT2_WERROR}>:/WX>)
  else()
    target_compile_options(${target} PRIVATE
      -ffp-contract=off -fno-fast-math
      -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${GPT2_WERROR}>:-Werror>)
  endif()
  if(WIN32)
    target_compile_definitions(${target} PRIVATE
      NOMINMAX WIN32_LEAN_AND_MEAN _CRT_NONSTDC_NO_WARNINGS _CRT_SECURE_NO_WARNINGS)
  endif()
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # On Windows g++ aligns the stack to 16 bytes, but spills AVX registers with moves that need 32.
    target_compile_options(${target} PRIVATE -Wa,-muse-unaligned-vector-move)
  endif()
endfunction()
