target_sources(gpt2 PRIVATE
  ${GPT2_SYSTEM}/machine.cpp
  ${GPT2_SYSTEM}/shared_library.cpp
  arena.cpp
  failure.cpp
  float_mode.cpp
  log.cpp
  processor.cpp
  units.cpp)

# The file says why its functions must survive inlining. g++ may still inline those that are
# smaller than a call.
if(MSVC)
  set(flags /Ob0 /Zc:inline-)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(flags -Os --param=comdat-sharing-probability=100)
else()
  set(flags -Os -fno-inline)
endif()
set_source_files_properties(log.cpp TARGET_DIRECTORY gpt2 PROPERTIES COMPILE_OPTIONS "${flags}")
