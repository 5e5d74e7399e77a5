add_library(gpt2)
add_library(gpt2::gpt2 ALIAS gpt2)
gpt2_compile_options(gpt2)
target_include_directories(gpt2
  PUBLIC "${PROJECT_SOURCE_DIR}/include"
  PRIVATE "${PROJECT_SOURCE_DIR}/lib" "${PROJECT_SOURCE_DIR}")
target_link_libraries(gpt2
  PRIVATE Threads::Threads spdlog::spdlog nlohmann_json::nlohmann_json gpt2_utf8proc
    ${CMAKE_DL_LIBS})

add_subdirectory(base)
add_subdirectory(text)
add_subdirectory(checkpoint)
add_subdirectory(model)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(convert)
add_subdirectory(engine)
add_subdirectory(c)
