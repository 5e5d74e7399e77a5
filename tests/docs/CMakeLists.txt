# Each C++ sample in the manual is compiled, as a game would: without exceptions or RTTI.
file(GLOB pages "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

add_library(manual_samples OBJECT)
gpt2_test_options(manual_samples)
target_compile_options(manual_samples PRIVATE
  "$<IF:$<BOOL:${MSVC}>,/GR-,-fno-exceptions;-fno-rtti>")
target_link_libraries(manual_samples PRIVATE gpt2::gpt2)
set_target_properties(manual_samples PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

foreach(page IN LISTS pages)
  file(READ "${page}" rest)
  cmake_path(GET page STEM name)
  set(number 0)
  while(rest MATCHES "```cpp\n([^`]*)```(.*)")
    set(sample "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
    math(EXPR number "${number} + 1")
    file(CONFIGURE OUTPUT "${name}_${number}.cpp" CONTENT "@sample@" @ONLY)
    target_sources(manual_samples PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${name}_${number}.cpp")
  endwhile()
endforeach()
