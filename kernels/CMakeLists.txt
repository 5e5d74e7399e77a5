# One source, compiled for each instruction set. lib/cpu/isa.cpp chooses among them at run time.
function(gpt2_add_kernels isa)
  set(target gpt2_kernels_${isa})
  if(isa MATCHES "^(avx_vnni|zen2)$")
    add_library(${target} OBJECT cpu/avx2_variant.cpp)
  else()
    add_library(${target} OBJECT cpu/kernels.cpp)
  endif()
  gpt2_compile_options(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_definitions(${target} PRIVATE
    GPT2_ISA=${isa} GPT2_ISA_HEADER="kernels/cpu/simd/${isa}.hpp")
  # Optimised in every build type: a game's debug build should still make its frame.
  target_compile_options(${target} PRIVATE ${ARGN} $<$<CONFIG:Debug>:-O2>
    $<$<BOOL:${MSVC}>:/Ob2>)
  target_sources(gpt2 PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# MSVC refuses to optimise with its run-time checks on. This changes only this folder's flags.
string(REPLACE /RTC1 "" CMAKE_CXX_FLAGS_DEBUG "${CMAKE_CXX_FLAGS_DEBUG}")
set(CMAKE_MSVC_RUNTIME_CHECKS "")

set(processor ${CMAKE_SYSTEM_PROCESSOR})
if(APPLE AND CMAKE_OSX_ARCHITECTURES MATCHES ";")
  message(FATAL_ERROR "Build libgpt2 for one architecture at a time, and join the results with lipo")
elseif(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(processor ${CMAKE_OSX_ARCHITECTURES})
endif()

if(EMSCRIPTEN)
  include("${PROJECT_SOURCE_DIR}/cmake/WasmKernels.cmake")
  return()
endif()

# With g++'s -O3 this path is a tenth faster, and more than twice the size.
gpt2_add_kernels(portable "$<$<CXX_COMPILER_ID:GNU>:-O2$<SEMICOLON>-ftree-vectorize>")
if(MSVC AND CMAKE_CXX_COMPILER_ARCHITECTURE_ID STREQUAL x64)
  gpt2_add_kernels(avx2 /arch:AVX2)
  gpt2_add_kernels(zen2 /arch:AVX2)
  gpt2_add_kernels(avx_vnni /arch:AVX2 $<$<CXX_COMPILER_ID:Clang>:-mavxvnni>)
  gpt2_add_kernels(avx512 /arch:AVX512 $<$<CXX_COMPILER_ID:Clang>:-mavx512vnni>)
elseif(NOT MSVC AND processor MATCHES "^(x86_64|AMD64|amd64)$")
  gpt2_add_kernels(avx2 -mavx2 -mfma -mf16c)
  gpt2_add_kernels(zen2 -mavx2 -mfma -mf16c)
  gpt2_add_kernels(avx_vnni -mavx2 -mavxvnni -mfma -mf16c)
  gpt2_add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c)
elseif(NOT WIN32 AND processor MATCHES "^(aarch64|arm64)$")
  gpt2_add_kernels(neon -march=armv8.2-a+dotprod)
endif()

if(GPT2_WITH_CUDA)
  add_subdirectory(cuda)
endif()
