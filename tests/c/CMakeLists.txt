target_sources(gpt2_tests PRIVATE parity_test.cpp)

enable_language(C)
add_test(NAME c.model COMMAND make_model tiny)
set_tests_properties(c.model PROPERTIES FIXTURES_SETUP tiny_model)

# The test c.NAME is a C99 program on the shared library, given the tiny model and a fixture.
function(gpt2_c_test name source fixture)
  set(target c_${name}_test)
  add_executable(${target} ${source})
  gpt2_compile_options(${target})
  # The C++ driver links, since it is the one that has a sanitizer's flags.
  set_target_properties(${target} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
  target_compile_definitions(${target} PRIVATE GPT2_PROJECT_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${target} PRIVATE gpt2::shared ${ARGN})
  add_test(NAME c.${name}
    COMMAND ${target} tiny "${PROJECT_SOURCE_DIR}/tests/formats/fixtures/${fixture}")
  set_tests_properties(c.${name} PROPERTIES FIXTURES_REQUIRED tiny_model)
endfunction()

gpt2_c_test(api api_test.c safetensors_f16)
gpt2_c_test(features features_test.c .)
# released/ holds the header of 0.1.0. Never edit it: it stands for the programs built with it.
gpt2_c_test(released api_test.c safetensors_f16)
target_include_directories(c_released_test BEFORE PRIVATE released)
if(GPT2_GRAMMAR)
  gpt2_c_test(grammar grammar_test.c safetensors_f16 gpt2::grammar_shared)
endif()

# The manual's C samples are compiled too, as one file.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/docs/api.md")
file(READ "${PROJECT_SOURCE_DIR}/docs/api.md" rest)
set(samples "")
while(rest MATCHES "```c\n([^`]*)```(.*)")
  string(APPEND samples "${CMAKE_MATCH_1}")
  set(rest "${CMAKE_MATCH_2}")
endwhile()
file(CONFIGURE OUTPUT manual_sample.c CONTENT "@samples@" @ONLY)
add_library(manual_c_sample OBJECT "${CMAKE_CURRENT_BINARY_DIR}/manual_sample.c")
gpt2_compile_options(manual_c_sample)
target_link_libraries(manual_c_sample PRIVATE gpt2::gpt2)

# A sanitizer adds its runtime, and a system without utf8proc's archive adds that library.
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING
    AND NOT CMAKE_CXX_FLAGS MATCHES sanitize AND NOT UTF8PROC_LIBRARY MATCHES "\\.so"
    AND NOT GPT2_SHARED_SENTENCEPIECE)
  add_test(NAME "the shared library exports our API alone, and needs only the system's runtimes"
    COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/shared_library.sh"
      $<TARGET_FILE:gpt2_shared> $<TARGET_FILE:gpt2>)
endif()
