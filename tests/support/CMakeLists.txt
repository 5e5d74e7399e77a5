# Fully optimised, since it also writes models of 6 GB.
add_library(gpt2_tiny_model STATIC tiny_model.cpp tiny_vocabulary.cpp)
gpt2_compile_options(gpt2_tiny_model)
target_include_directories(gpt2_tiny_model PUBLIC "${PROJECT_SOURCE_DIR}/tests")

add_executable(make_model make_model.cpp)
gpt2_test_options(make_model)
target_link_libraries(make_model PRIVATE gpt2_tiny_model)

target_sources(gpt2_device_tests PRIVATE data.cpp engines.cpp files.cpp heap.cpp main.cpp
  ${GPT2_SYSTEM}/system.cpp)
target_link_libraries(gpt2_device_tests PUBLIC gpt2_tiny_model)
target_compile_definitions(gpt2_device_tests PUBLIC GPT2_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# main.cpp holds the whole of Catch2 2, which takes far longer to optimise than to run.
set_source_files_properties(main.cpp TARGET_DIRECTORY gpt2_device_tests
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<BOOL:${MSVC}>>:-O0>)
