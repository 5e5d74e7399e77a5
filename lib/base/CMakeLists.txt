target_sources(gpt2 PRIVATE
  ${GPT2_SYSTEM}/machine.cpp
  ${GPT2_SYSTEM}/shared_library.cpp
  arena.cpp
  failure.cpp
  float_mode.cpp
  formatter.cpp
  log.cpp
  processor.cpp
  units.cpp)

# The file says why it must not be inlined.
set(flags -Os -fno-inline)
if(MSVC)
  set(flags /Ob0 /Zc:inline-)
endif()
set_source_files_properties(formatter.cpp TARGET_DIRECTORY gpt2 PROPERTIES COMPILE_OPTIONS "${flags}")
