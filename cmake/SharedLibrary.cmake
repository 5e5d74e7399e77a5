# gpt2::shared: the static library's objects as one file, which exports the public API alone.

set_target_properties(gpt2 PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
# A host may compile with hidden symbols. The list below decides which of ours are exported.
target_compile_options(gpt2 PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-fvisibility=default>)
# Without this, g++ does not inline our own functions in position-independent code.
target_compile_options(gpt2 PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)

# The kernels and the dependencies are not among those objects, and come from linking the archive.
add_library(gpt2_shared SHARED EXCLUDE_FROM_ALL)
add_library(gpt2::shared ALIAS gpt2_shared)
target_compile_features(gpt2_shared PUBLIC cxx_std_20)
target_compile_options(gpt2_shared PRIVATE $<TARGET_PROPERTY:gpt2,COMPILE_OPTIONS>)
target_include_directories(gpt2_shared
  PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" PRIVATE "${PROJECT_SOURCE_DIR}/lib")
target_link_libraries(gpt2_shared PRIVATE "$<BUILD_INTERFACE:gpt2;gpt2_spdlog_headers>")
set_target_properties(gpt2_shared PROPERTIES
  OUTPUT_NAME gpt2 VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINKER_LANGUAGE CXX)
if(WIN32)
  # .NET looks for gpt2.dll, whichever compiler made it.
  set_target_properties(gpt2_shared PROPERTIES PREFIX "")
  # Without this, it would need three of MinGW's DLLs beside it.
  target_link_options(gpt2_shared PRIVATE $<$<BOOL:${MINGW}>:-static>)
endif()

if(TARGET gpt2_sentencepiece AND NOT GPT2_SHARED_SENTENCEPIECE)
  target_sources(gpt2_shared PRIVATE text/sentencepiece_absent.cpp
    "$<FILTER:$<TARGET_OBJECTS:gpt2>,EXCLUDE,/sentencepiece\\.>")
else()
  target_sources(gpt2_shared PRIVATE $<TARGET_OBJECTS:gpt2>)
endif()

# The classes and functions that include/gpt2/*.hpp declare, as they are mangled.
set(exports "")
foreach(name Engine Model Stream Tokenizer adapter_base convert converted_precision diagnose plan)
  string(LENGTH ${name} length)
  list(APPEND exports "_ZN4gpt2${length}${name}*" "_ZNK4gpt2${length}${name}*")
endforeach()

set(export_list "${CMAKE_CURRENT_BINARY_DIR}/exports")
if(MSVC)
  # Its linker takes no patterns, so the DLL has the C API alone.
  set(header "${PROJECT_SOURCE_DIR}/include/gpt2/gpt2.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  file(READ "${header}" declarations)
  string(REGEX MATCHALL " gpt2_[a-z_]+\\(" lines "${declarations}")
  string(REPLACE "(" "" lines "EXPORTS;${lines}")
  set(flags "/DEF:${export_list}")
  set_target_properties(gpt2_shared PROPERTIES ARCHIVE_OUTPUT_NAME gpt2_shared)
elseif(APPLE)
  set(lines gpt2_* ${exports})
  list(TRANSFORM lines PREPEND _)
  set(flags "LINKER:-exported_symbols_list,${export_list},-dead_strip,-dead_strip_dylibs")
else()
  # The C++ structs grow between releases, so a program built for another must fail to load.
  set(release ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  list(JOIN exports "\; " patterns)
  set(lines "GPT2_CXX_${release} { global: ${patterns}\; }\;"
    "GPT2_C { global: gpt2_*\; local: *\; }\;")
  set(flags "LINKER:--version-script=${export_list},--gc-sections,--as-needed")
endif()
list(JOIN lines "\n" lines)
file(CONFIGURE OUTPUT "${export_list}" CONTENT "${lines}\n")
target_link_options(gpt2_shared PRIVATE "${flags}")
set_property(TARGET gpt2_shared APPEND PROPERTY LINK_DEPENDS "${export_list}")
