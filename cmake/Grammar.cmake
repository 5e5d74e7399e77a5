# XGrammar, for gpt2::grammar. Its own project builds Python bindings and sets flags of its own, so
# only its sources are used. Offline, point FETCHCONTENT_SOURCE_DIR_XGRAMMAR at them, as ./run does.
# lib/grammar uses its inner headers, so check that folder when changing this version, and change
# scripts/grammar.sh to match.
FetchContent_Declare(xgrammar
  GIT_REPOSITORY https://github.com/mlc-ai/xgrammar.git GIT_TAG v0.2.9 GIT_SHALLOW ON
  GIT_SUBMODULES 3rdparty/dlpack SOURCE_SUBDIR sources-only)
FetchContent_MakeAvailable(xgrammar)

add_library(gpt2_xgrammar_headers INTERFACE IMPORTED)
foreach(folder include cpp 3rdparty/picojson 3rdparty/dlpack/include)
  target_include_directories(gpt2_xgrammar_headers INTERFACE "${xgrammar_SOURCE_DIR}/${folder}")
endforeach()
# The namespaces are renamed, so that a host can link an XGrammar of its own.
target_compile_definitions(gpt2_xgrammar_headers INTERFACE
  XGRAMMAR_LOG_CUSTOMIZE=1 xgrammar=gpt2_xgrammar picojson=gpt2_picojson)

add_library(gpt2_xgrammar OBJECT "${PROJECT_SOURCE_DIR}/lib/grammar/xgrammar.cc")
target_include_directories(gpt2_xgrammar PRIVATE "${PROJECT_SOURCE_DIR}/lib")
target_link_libraries(gpt2_xgrammar PRIVATE gpt2_xgrammar_headers)
set_target_properties(gpt2_xgrammar PROPERTIES
  CXX_STANDARD 17 POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden UNITY_BUILD OFF
  EXPORT_COMPILE_COMMANDS OFF)
if(MSVC)
  target_compile_options(gpt2_xgrammar PRIVATE /EHsc /GR /utf-8 /bigobj /w)
else()
  # -O1 in every build: more takes far longer to compile, and less makes masks slow. ThreadSanitizer
  # stays on, since it reports races in code whose atomics it cannot see.
  target_compile_options(gpt2_xgrammar PRIVATE -O1 -g0 -w -fexceptions -frtti
    -fno-sanitize=address,undefined,float-cast-overflow $<$<BOOL:${MINGW}>:-Wa,-mbig-obj>)
endif()

if(GPT2_INSTALL)
  include(GNUInstallDirs)
  # picojson's licence is at the top of its header.
  foreach(licence LICENSE NOTICE 3rdparty/picojson/picojson.h)
    install(FILES "${xgrammar_SOURCE_DIR}/${licence}" DESTINATION "${CMAKE_INSTALL_DOCDIR}/xgrammar")
  endforeach()
endif()
