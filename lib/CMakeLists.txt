add_library(gpt2 STATIC)
add_library(gpt2::static ALIAS gpt2)
gpt2_compile_options(gpt2)
# A game that adds us as a folder may have turned these off for all of its code.
target_compile_options(gpt2 PRIVATE "$<IF:$<BOOL:${MSVC}>,/EHsc;/GR,-fexceptions;-frtti>")
target_include_directories(gpt2
  PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
  PRIVATE "${PROJECT_SOURCE_DIR}/lib" "${PROJECT_SOURCE_DIR}")
target_link_libraries(gpt2
  PRIVATE Threads::Threads gpt2_spdlog_headers nlohmann_json::nlohmann_json gpt2_utf8proc
    ${CMAKE_DL_LIBS})

add_subdirectory(base)
add_subdirectory(text)
add_subdirectory(model)
add_subdirectory(formats)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(doctor)
add_subdirectory(load)
add_subdirectory(sampling)
add_subdirectory(engine)
add_subdirectory(c)

if(NOT EMSCRIPTEN)
  include("${PROJECT_SOURCE_DIR}/cmake/SharedLibrary.cmake")
endif()
# Our own tests reach inside the library, so for them it is always the archive. MSVC's DLL lacks the
# C++ API.
if(BUILD_SHARED_LIBS AND NOT PROJECT_IS_TOP_LEVEL AND NOT MSVC)
  add_library(gpt2::gpt2 ALIAS gpt2_shared)
else()
  add_library(gpt2::gpt2 ALIAS gpt2)
endif()
