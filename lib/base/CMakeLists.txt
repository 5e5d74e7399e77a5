target_sources(gpt2 PRIVATE
  arena.cpp atomic_file.cpp crc32c.cpp cursor.cpp failure.cpp files.cpp float_mode.cpp formatter.cpp
  host_files.cpp impostor.cpp json.cpp log.cpp pickle.cpp processor.cpp units.cpp
  ${GPT2_SYSTEM}/disk.cpp ${GPT2_SYSTEM}/machine.cpp ${GPT2_SYSTEM}/shared_library.cpp)

# The file says why it must not be inlined.
set(flags -Os -fno-inline)
if(MSVC)
  set(flags /Ob0 /Zc:inline-)
endif()
set_source_files_properties(formatter.cpp TARGET_DIRECTORY gpt2 PROPERTIES COMPILE_OPTIONS "${flags}")
