target_sources(gpt2_tests PRIVATE
  attention_test.cpp linear_test.cpp logits_test.cpp portable_test.cpp split_test.cpp)

# The AVX-VNNI kernels again, with SIMDe in the place of their one instruction.
find_path(SIMDE_INCLUDE_DIR simde/x86/avx512/dpbusd.h)
if(SIMDE_INCLUDE_DIR AND TARGET gpt2_kernels_avx_vnni AND NOT MSVC)
  add_library(gpt2_simde_kernels OBJECT "${PROJECT_SOURCE_DIR}/kernels/cpu/avx2_variant.cpp")
  gpt2_test_options(gpt2_simde_kernels)
  target_include_directories(gpt2_simde_kernels SYSTEM PRIVATE "${SIMDE_INCLUDE_DIR}")
  target_compile_definitions(gpt2_simde_kernels PRIVATE
    GPT2_ISA=simde_vnni GPT2_ISA_HEADER="kernels/simde_vnni.hpp")
  target_compile_options(gpt2_simde_kernels PRIVATE -mavx2 -mfma -mf16c)
  target_link_libraries(gpt2_tests PRIVATE gpt2_simde_kernels)
  set_source_files_properties(linear_test.cpp split_test.cpp TARGET_DIRECTORY gpt2_tests
    PROPERTIES COMPILE_DEFINITIONS GPT2_WITH_SIMDE)
endif()

foreach(isa avx2 zen2 avx_vnni avx512 neon)
  if(TARGET gpt2_kernels_${isa} AND NOT MSVC)
    add_test(NAME "the ${isa} kernels share no code with the portable path"
      COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" -DISA=${isa}
        "-DOBJECT=$<TARGET_OBJECTS:gpt2_kernels_${isa}>"
        -P "${CMAKE_CURRENT_SOURCE_DIR}/shared_symbols.cmake")
  endif()
endforeach()
