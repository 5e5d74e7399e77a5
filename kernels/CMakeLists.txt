# One source, compiled for each instruction set. lib/cpu/isa.cpp chooses among them at run time.
function(gpt2_add_kernels isa)
  set(target gpt2_kernels_${isa})
  add_library(${target} OBJECT cpu/kernels.cpp)
  gpt2_compile_options(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_definitions(${target} PRIVATE
    GPT2_ISA=${isa} GPT2_ISA_HEADER="kernels/cpu/simd/${isa}.hpp")
  # Optimised in every build type: a game's debug build should still make its frame.
  target_compile_options(${target} PRIVATE ${ARGN} $<$<CONFIG:Debug>:-O2>)
  target_sources(gpt2 PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

gpt2_add_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  gpt2_add_kernels(avx2 -mavx2 -mfma -mf16c)
  gpt2_add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  gpt2_add_kernels(neon -march=armv8.2-a+dotprod)
endif()

if(GPT2_WITH_CUDA)
  add_subdirectory(cuda)
endif()
