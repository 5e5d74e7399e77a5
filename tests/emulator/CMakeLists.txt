# An emulated program links these objects ahead of the static library. The linker then has no use
# for cudart, nvcc's objects or shared_library.cpp, and the rest of the library is compiled once.
get_target_property(library_type gpt2 TYPE)
if(NOT GPT2_WITH_CUDA)
  set(missing "a build with CUDA")
elseif(NOT TARGET gpt2_boost_context)
  set(missing "Boost.Context (libboost-context-dev)")
elseif(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT library_type STREQUAL "STATIC_LIBRARY")
  set(missing "Linux and a static library")
endif()
if(DEFINED missing)
  add_test(NAME "emulated: all"
    COMMAND "${CMAKE_COMMAND}" -E echo "SKIPPED: the CUDA emulator needs ${missing}")
  set_tests_properties("emulated: all" PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
  return()
endif()

add_library(gpt2_emulator OBJECT
  call.cpp cublas.cpp cudart_devices.cpp cudart_memory.cpp cudart_streams.cpp cudnn.cpp driver.cpp
  libraries.cpp machine.cpp memory.cpp nvml.cpp poison.cpp product.cpp symbols.cpp threads.cpp
  violation.cpp)
gpt2_test_options(gpt2_emulator)
target_include_directories(gpt2_emulator PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(gpt2_emulator
  PUBLIC gpt2_cuda_headers gpt2_boost_context Threads::Threads PRIVATE spdlog::spdlog)

# What runs on the card. It fuses multiplies and adds, as nvcc does, and is hidden from TSan, which
# cannot follow a fiber and has no race to find under the emulator's lock.
set(on_card -O2 -ffp-contract=fast -fno-strict-aliasing -fno-sanitize=thread -Wno-unknown-pragmas)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # `#pragma unroll` is meant for nvcc. g++ ignores it, and clang warns where it cannot obey.
  list(APPEND on_card -Wno-pass-failed)
endif()
if(NOT CMAKE_CROSSCOMPILING)
  file(STRINGS /proc/cpuinfo features REGEX "^flags.* fma .* f16c .* avx2 " LIMIT_COUNT 1)
  if(features)
    list(APPEND on_card -mavx2 -mfma -mf16c)
  endif()
endif()
set_source_files_properties(product.cpp threads.cpp PROPERTIES COMPILE_OPTIONS "${on_card}")
set_source_files_properties(poison.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")

get_property(kernels GLOBAL PROPERTY GPT2_CUDA_SOURCES)
list(TRANSFORM kernels PREPEND "${PROJECT_SOURCE_DIR}/kernels/cuda/")
target_sources(gpt2_emulator PRIVATE ${kernels})
set_source_files_properties(${kernels} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "${on_card};-include;emulator/prelude.hpp")

# A call that the emulator lacks would bring in the real cudart.
function(gpt2_check_no_cudart target)
  add_test(NAME "emulated: ${target} holds nothing of the real cudart"
    COMMAND "${CMAKE_NM}" --extern-only --defined-only $<TARGET_FILE:${target}>)
  set_tests_properties("emulated: ${target} holds nothing of the real cudart" PROPERTIES
    PASS_REGULAR_EXPRESSION " T cudaMalloc\n" FAIL_REGULAR_EXPRESSION "__cudaRegister|cudart_static")
endfunction()

add_executable(gpt2_emulated_tests
  cublas_test.cpp cudnn_test.cpp machine_test.cpp memory_test.cpp rig.cpp streams_test.cpp
  threads_test.cpp ../cuda/cards_test.cpp ../cuda/engine_test.cpp ../cuda/fast_paths_test.cpp)
gpt2_test_case_options(gpt2_emulated_tests)
gpt2_check_no_cudart(gpt2_emulated_tests)
target_link_libraries(gpt2_emulated_tests PRIVATE gpt2_emulator gpt2_device_tests)
set_source_files_properties(threads_test.cpp PROPERTIES COMPILE_OPTIONS "${on_card};-O1")

# The quotes keep the space on CMake's command line.
set(discovery TEST_PREFIX "'emulated: '"
  PROPERTIES SKIP_RETURN_CODE 4 ENVIRONMENT GPT2_TEST_DEVICE=cuda)
catch_discover_tests(gpt2_emulated_tests
  TEST_SPEC "[device]~[real],[emulator]~[real]" ${discovery})
catch_discover_tests(gpt2_emulated_tests
  TEST_SPEC "[device][real],[emulator][real]" ${discovery} LABELS real-on-emulator)

# The same program on the emulator, in bin/emulated/. Further arguments go to add_executable.
function(gpt2_add_emulated_program program)
  add_executable(emulated_${program} ${ARGN} $<TARGET_OBJECTS:${program}>)
  get_target_property(libraries ${program} LINK_LIBRARIES)
  # XGrammar is C++17, so it leaves std::string's members to the runtime. Unless the runtime comes
  # first, the linker takes them from the library's cuDNN object, which the emulator replaces.
  target_link_libraries(emulated_${program} PRIVATE gpt2_emulator stdc++ ${libraries})
  set_target_properties(emulated_${program} PROPERTIES OUTPUT_NAME ${program} LINKER_LANGUAGE CXX
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/emulated")
endfunction()

foreach(program generate score doctor)
  if(TARGET ${program})
    gpt2_add_emulated_program(${program})
    gpt2_check_no_cudart(emulated_${program})
  endif()
endforeach()
