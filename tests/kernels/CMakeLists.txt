target_sources(gpt2_tests PRIVATE
  attention_test.cpp linear_test.cpp logits_test.cpp portable_test.cpp)

foreach(isa avx2 avx512 neon)
  if(TARGET gpt2_kernels_${isa} AND NOT MSVC)
    add_test(NAME "the ${isa} kernels share no code with the portable path"
      COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" -DISA=${isa}
        "-DOBJECT=$<TARGET_OBJECTS:gpt2_kernels_${isa}>"
        -P "${CMAKE_CURRENT_SOURCE_DIR}/shared_symbols.cmake")
  endif()
endforeach()
