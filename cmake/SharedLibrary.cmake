# gpt2::shared: the static library's objects as one file, which exports the public API alone.

set_target_properties(gpt2 PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
# A host may compile with hidden symbols. The list below decides which of ours are exported.
target_compile_options(gpt2 PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-fvisibility=default>)
# Without this, g++ does not inline our own functions in position-independent code.
target_compile_options(gpt2 PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
# The linker can then drop each function that no export reaches.
if(NOT MSVC)
  target_compile_options(gpt2 PRIVATE $<$<NOT:$<CONFIG:Debug>>:-ffunction-sections>)
endif()

# The kernels and the dependencies are not among those objects, and come from linking the archive.
add_library(gpt2_shared SHARED EXCLUDE_FROM_ALL)
add_library(gpt2::shared ALIAS gpt2_shared)
target_compile_features(gpt2_shared PUBLIC cxx_std_20)
target_compile_options(gpt2_shared PRIVATE $<TARGET_PROPERTY:gpt2,COMPILE_OPTIONS>)
target_include_directories(gpt2_shared
  PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" PRIVATE "${PROJECT_SOURCE_DIR}/lib")
target_link_libraries(gpt2_shared PRIVATE "$<BUILD_INTERFACE:gpt2;gpt2_spdlog_headers>")

if(TARGET gpt2_sentencepiece AND NOT GPT2_SHARED_SENTENCEPIECE)
  target_sources(gpt2_shared PRIVATE text/sentencepiece_absent.cpp
    "$<FILTER:$<TARGET_OBJECTS:gpt2>,EXCLUDE,/sentencepiece\\.>")
else()
  target_sources(gpt2_shared PRIVATE $<TARGET_OBJECTS:gpt2>)
endif()

# Names the file of a shared library, and has it export the functions of a C header. The further
# arguments are the C++ classes and functions that it exports too.
function(gpt2_export target name header)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE CXX
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  if(WIN32)
    # .NET looks for gpt2.dll, whichever compiler made it.
    set_target_properties(${target} PROPERTIES PREFIX "")
    # Without this, it would need three of MinGW's DLLs beside it.
    target_link_options(${target} PRIVATE $<$<BOOL:${MINGW}>:-static>)
  endif()

  set(header "${PROJECT_SOURCE_DIR}/include/gpt2/${header}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  file(READ "${header}" declarations)
  string(REGEX MATCHALL " gpt2_[a-z_]+\\(" functions "${declarations}")
  list(TRANSFORM functions REPLACE "[ (]" "")
  set(mangled "")
  foreach(entity ${ARGN})
    string(LENGTH ${entity} length)
    list(APPEND mangled "_ZN4gpt2${length}${entity}*" "_ZNK4gpt2${length}${entity}*")
  endforeach()

  set(export_list "${CMAKE_CURRENT_BINARY_DIR}/exports")
  if(MSVC)
    # Its linker takes no patterns, so the DLL has the C API alone.
    set(lines EXPORTS ${functions})
    set(flags "/DEF:${export_list}")
    set_target_properties(${target} PROPERTIES ARCHIVE_OUTPUT_NAME ${target})
  elseif(APPLE)
    set(lines ${functions} ${mangled})
    list(TRANSFORM lines PREPEND _)
    set(flags "LINKER:-exported_symbols_list,${export_list},-dead_strip,-dead_strip_dylibs")
  else()
    list(JOIN functions "\; " names)
    set(lines "GPT2_C { global: ${names}\; local: *\; }\;")
    if(mangled)
      # The C++ structs grow between releases, so a program built for another must fail to load.
      set(release ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
      list(JOIN mangled "\; " patterns)
      set(lines "GPT2_CXX_${release} { global: ${patterns}\; }\;" "${lines}")
    endif()
    set(flags "LINKER:--version-script=${export_list},--gc-sections,--as-needed")
  endif()
  list(JOIN lines "\n" lines)
  file(CONFIGURE OUTPUT "${export_list}" CONTENT "${lines}\n")
  target_link_options(${target} PRIVATE "${flags}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${export_list}")
endfunction()

gpt2_export(gpt2_shared gpt2 gpt2.h
  Engine Model Stream Tokenizer adapter_base convert converted_precision diagnose plan)
