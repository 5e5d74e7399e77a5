target_sources(gpt2 PRIVATE
  arena.cpp atomic_file.cpp crc32c.cpp cursor.cpp failure.cpp files.cpp float_mode.cpp
  host_files.cpp impostor.cpp json.cpp log.cpp machine.cpp pickle.cpp processor.cpp
  shared_library.cpp units.cpp)
