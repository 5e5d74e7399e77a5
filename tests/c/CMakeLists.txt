target_sources(gpt2_tests PRIVATE parity_test.cpp)

enable_language(C)
add_executable(c_api_test api_test.c)
gpt2_compile_options(c_api_test)
# The C++ driver links, since it is the one that has a sanitizer's flags.
set_target_properties(c_api_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
target_compile_definitions(c_api_test PRIVATE GPT2_PROJECT_VERSION="${PROJECT_VERSION}")
target_link_libraries(c_api_test PRIVATE gpt2::shared)

# The manual's C sample is compiled too.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/docs/api.md")
file(READ "${PROJECT_SOURCE_DIR}/docs/api.md" page)
string(REGEX REPLACE ".*```c\n([^`]*)```.*" "\\1" sample "${page}")
file(CONFIGURE OUTPUT manual_sample.c CONTENT "@sample@" @ONLY)
add_library(manual_c_sample OBJECT "${CMAKE_CURRENT_BINARY_DIR}/manual_sample.c")
gpt2_compile_options(manual_c_sample)
target_link_libraries(manual_c_sample PRIVATE gpt2::gpt2)

add_test(NAME c.model COMMAND make_model tiny)
add_test(NAME c.api
  COMMAND c_api_test tiny "${PROJECT_SOURCE_DIR}/tests/formats/fixtures/safetensors_f16")
set_tests_properties(c.model PROPERTIES FIXTURES_SETUP tiny_model)
set_tests_properties(c.api PROPERTIES FIXTURES_REQUIRED tiny_model)

# A sanitizer adds its runtime, and a system without utf8proc's archive adds that library.
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING
    AND NOT CMAKE_CXX_FLAGS MATCHES sanitize AND NOT UTF8PROC_LIBRARY MATCHES "\\.so"
    AND NOT GPT2_SHARED_SENTENCEPIECE)
  add_test(NAME "the shared library exports our API alone, and needs only the system's runtimes"
    COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/shared_library.sh"
      $<TARGET_FILE:gpt2_shared> $<TARGET_FILE:gpt2>)
endif()
