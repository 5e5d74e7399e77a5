# Links each program of the current folder again as gpt2-NAME, with the user's cache as its place
# for models, and installs that.
add_library(gpt2_cli_installed OBJECT hub/models_dir.cpp)
gpt2_compile_options(gpt2_cli_installed)
target_compile_definitions(gpt2_cli_installed PRIVATE GPT2_INSTALLED)
target_link_libraries(gpt2_cli_installed PRIVATE gpt2_cli)
set_target_properties(gpt2_cli_installed PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

get_directory_property(targets BUILDSYSTEM_TARGETS)
foreach(program ${targets})
  get_target_property(type ${program} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(gpt2-${program} $<TARGET_OBJECTS:${program}>)
    get_target_property(libraries ${program} LINK_LIBRARIES)
    target_link_libraries(gpt2-${program} PRIVATE gpt2_cli_installed ${libraries})
    install(TARGETS gpt2-${program})
  endif()
endforeach()
