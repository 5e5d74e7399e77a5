target_sources(gpt2 PRIVATE
  arena.cpp atomic_file.cpp crc32c.cpp cursor.cpp failure.cpp files.cpp float_mode.cpp
  host_files.cpp impostor.cpp json.cpp log.cpp pickle.cpp processor.cpp units.cpp
  ${GPT2_SYSTEM}/disk.cpp ${GPT2_SYSTEM}/machine.cpp ${GPT2_SYSTEM}/shared_library.cpp)
