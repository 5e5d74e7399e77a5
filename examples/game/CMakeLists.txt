# SDL2's test library has a built-in font, so the game needs no assets.
find_package(SDL2 QUIET CONFIG)
if(NOT TARGET SDL2::SDL2test OR NOT TARGET gpt2::grammar)
  return()
endif()

add_executable(game main.cpp scene.cpp village.cpp)
gpt2_compile_options(game)
target_compile_definitions(game PRIVATE SDL_MAIN_HANDLED)
target_link_libraries(game PRIVATE gpt2::grammar SDL2::SDL2test SDL2::SDL2)
