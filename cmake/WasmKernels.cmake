# The kernels for WebAssembly. The library holds those that are exact on every machine. A program
# may link a relaxed set in their place, for machines on which that set's probe passes.
gpt2_add_kernels(wasm -msimd128)

execute_process(COMMAND "${EMSCRIPTEN_ROOT_PATH}/em-config" LLVM_ROOT
  OUTPUT_VARIABLE llvm OUTPUT_STRIP_TRAILING_WHITESPACE)
foreach(weights unsigned signed)
  set(flags -msimd128 -mrelaxed-simd "-I${PROJECT_SOURCE_DIR}" -DGPT2_ISA=wasm
    "-DGPT2_ISA_HEADER=<kernels/cpu/simd/wasm_relaxed.hpp>"
    -DGPT2_SIGNED_WEIGHTS=$<STREQUAL:${weights},signed>)

  add_library(gpt2_kernels_relaxed_${weights} OBJECT EXCLUDE_FROM_ALL cpu/kernels.cpp)
  gpt2_compile_options(gpt2_kernels_relaxed_${weights})
  target_compile_options(gpt2_kernels_relaxed_${weights} PRIVATE ${flags})

  # Commands of its own, since Emscripten would give it threads and a C library.
  set(headers cpu/vector.hpp cpu/simd/wasm_common.hpp cpu/simd/wasm_relaxed.hpp)
  add_custom_command(OUTPUT probe_${weights}.wasm DEPENDS cpu/wasm_probe.cpp ${headers} VERBATIM
    COMMAND "${CMAKE_CXX_COMPILER}" -std=c++20 -O1 -ffp-contract=off ${flags}
      -c "${CMAKE_CURRENT_SOURCE_DIR}/cpu/wasm_probe.cpp" -o probe_${weights}.o
    COMMAND "${llvm}/wasm-ld" --no-entry --strip-all probe_${weights}.o -o probe_${weights}.wasm)
  add_custom_target(gpt2_probe_${weights} DEPENDS probe_${weights}.wasm)
endforeach()
