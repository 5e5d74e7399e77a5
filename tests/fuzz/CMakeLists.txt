set(targets adapter grammar safetensors tensorflow torch vocabulary)

if(NOT GPT2_BUILD_FUZZERS)
  # Never built: these give clang-tidy and editors the files' flags.
  foreach(name harness ${targets})
    add_library(gpt2_fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
    gpt2_test_options(gpt2_fuzz_${name})
    target_link_libraries(gpt2_fuzz_${name} PRIVATE gpt2::gpt2 spdlog::spdlog nlohmann_json::nlohmann_json)
  endforeach()
  return()
endif()

# The readers alone, with the headers that they share compiled once.
get_target_property(sources gpt2 SOURCES)
list(FILTER sources INCLUDE REGEX "/lib/(base|text|formats|model)/")
get_target_property(libraries gpt2 LINK_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX "kernels")

add_library(gpt2_readers STATIC ${sources} harness.cpp)
gpt2_compile_options(gpt2_readers)
target_include_directories(gpt2_readers PUBLIC
  $<TARGET_PROPERTY:gpt2,INCLUDE_DIRECTORIES> "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(gpt2_readers PUBLIC ${libraries})
target_precompile_headers(gpt2_readers PRIVATE
  <algorithm> <filesystem> <functional> <map> <span> <spdlog/fmt/fmt.h> <variant> <vector>)
set_source_files_properties("${PROJECT_SOURCE_DIR}/lib/base/log.cpp"
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -fno-inline)

add_custom_target(fuzzers)
foreach(target IN LISTS targets)
  add_executable(fuzz_${target} ${target}.cpp)
  gpt2_compile_options(fuzz_${target})
  target_link_libraries(fuzz_${target} PRIVATE gpt2_readers -fsanitize=fuzzer)
  target_precompile_headers(fuzz_${target} REUSE_FROM gpt2_readers)
  add_dependencies(fuzzers fuzz_${target})
endforeach()

# The grammars' readers, which are all the files that do not use XGrammar.
file(GLOB sources "${PROJECT_SOURCE_DIR}/lib/grammar/*.cpp")
list(FILTER sources EXCLUDE REGEX "/(grammar|lowering|token_table)\\.cpp$")
target_sources(fuzz_grammar PRIVATE ${sources})
