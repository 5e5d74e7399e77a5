enable_language(C)
foreach(source stream.cpp game_loop.cpp autocomplete.cpp surprisal.cpp stream_c.c)
  cmake_path(GET source STEM example)
  add_executable(${example} ${source})
  gpt2_compile_options(${example})
  target_link_libraries(${example} PRIVATE gpt2::gpt2)
  # The static library needs the C++ runtime, also under a C program.
  set_target_properties(${example} PROPERTIES LINKER_LANGUAGE CXX)
endforeach()

add_subdirectory(programs)
add_subdirectory(game)
