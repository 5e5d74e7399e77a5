if(catch2_SOURCE_DIR)
  include("${catch2_SOURCE_DIR}/contrib/Catch.cmake")
else()
  include("${Catch2_DIR}/Catch.cmake")
endif()

# Test code is compiled far more often than it is hot, so it gets little optimisation.
if(NOT MSVC)
  set(gpt2_quick_to_compile -O1 -g0)
endif()

function(gpt2_test_options target)
  gpt2_compile_options(${target})
  target_compile_options(${target} PRIVATE ${gpt2_quick_to_compile})
  target_include_directories(${target} PRIVATE
    "${PROJECT_SOURCE_DIR}/lib" "${PROJECT_SOURCE_DIR}/tests" "${PROJECT_SOURCE_DIR}")
endfunction()

# Catch2's macros expand to much code that runs once, so its test cases get even less.
function(gpt2_test_case_options target)
  gpt2_test_options(${target})
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Og>)
endfunction()

# The helpers, and the tests that run on the CUDA emulator too, compiled once for both programs.
add_library(gpt2_device_tests OBJECT)
gpt2_test_case_options(gpt2_device_tests)
target_link_libraries(gpt2_device_tests PUBLIC
  gpt2::gpt2 Catch2::Catch2 Threads::Threads spdlog::spdlog nlohmann_json::nlohmann_json
  gpt2_utf8proc gpt2_reference)

# One program holds all C++ tests but the emulator's. Each folder adds its files with target_sources.
add_executable(gpt2_tests)
gpt2_test_case_options(gpt2_tests)
target_link_libraries(gpt2_tests PRIVATE gpt2_device_tests)

add_subdirectory(support)
add_subdirectory(emulator)
add_subdirectory(c)
if(GPT2_GRAMMAR)
  add_subdirectory(grammar)
endif()
foreach(folder reference base text formats model kernels cpu engine sampling load
    cuda programs docs benchmarks toolchain)
  add_subdirectory(${folder})
endforeach()

# Each case is a ctest test. `ctest -LE real` runs the quick ones, which need no real model.
catch_discover_tests(gpt2_tests TEST_SPEC "~[real]" PROPERTIES SKIP_RETURN_CODE 4)
catch_discover_tests(gpt2_tests TEST_SPEC "[real]" PROPERTIES SKIP_RETURN_CODE 4 LABELS real)
