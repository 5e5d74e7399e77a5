include("${PROJECT_SOURCE_DIR}/cmake/Grammar.cmake")

add_library(gpt2_grammar STATIC
  automata.cpp characters.cpp gbnf.cpp grammar.cpp json.cpp keywords.cpp lowering.cpp numbers.cpp
  regex.cpp rules.cpp scanner.cpp schema.cpp strings.cpp token_table.cpp
  ../c/grammar.cpp $<TARGET_OBJECTS:gpt2_xgrammar>)
add_library(gpt2::grammar ALIAS gpt2_grammar)
gpt2_compile_options(gpt2_grammar)
target_compile_options(gpt2_grammar PRIVATE "$<IF:$<BOOL:${MSVC}>,/EHsc;/GR,-fexceptions;-frtti>")
target_compile_definitions(gpt2_grammar INTERFACE GPT2_WITH_GRAMMAR)
target_include_directories(gpt2_grammar PRIVATE "${PROJECT_SOURCE_DIR}/lib")
target_link_libraries(gpt2_grammar
  PUBLIC "$<BUILD_INTERFACE:gpt2::gpt2>"
  PRIVATE $<BUILD_INTERFACE:gpt2_xgrammar_headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_target_properties(gpt2_grammar PROPERTIES EXPORT_NAME grammar POSITION_INDEPENDENT_CODE ON)

# gpt2::grammar_shared: the C API alone, for hosts that load gpt2::shared.
target_compile_options(gpt2_grammar PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-fvisibility=default>)
add_library(gpt2_grammar_shared SHARED EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:gpt2_grammar> $<TARGET_OBJECTS:gpt2_xgrammar>)
add_library(gpt2::grammar_shared ALIAS gpt2_grammar_shared)
gpt2_export(gpt2_grammar_shared gpt2_grammar grammar.h)
# MSVC's DLL lacks the C++ API, so there the tokenizer's code comes from the archive.
target_link_libraries(gpt2_grammar_shared
  PRIVATE $<BUILD_INTERFACE:$<$<BOOL:${MSVC}>:gpt2>> Threads::Threads PUBLIC gpt2_shared)
set_target_properties(gpt2_grammar_shared PROPERTIES EXPORT_NAME grammar_shared
  INSTALL_RPATH "$<IF:$<BOOL:${APPLE}>,@loader_path,$ORIGIN>")
