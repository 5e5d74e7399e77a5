# What tests/programs/test_doctor.py makes its machines of.
get_target_property(library_type gpt2 TYPE)
if(NOT (GPT2_WITH_CUDA AND TARGET doctor AND CMAKE_SYSTEM_NAME STREQUAL "Linux"
        AND library_type STREQUAL "STATIC_LIBRARY"))
  return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stand_ins")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

foreach(library driver nvml versions)
  add_library(stand_in_${library} MODULE ${library}.cpp)
  gpt2_test_options(stand_in_${library})
  set_target_properties(stand_in_${library} PROPERTIES OUTPUT_NAME ${library} PREFIX "")
endforeach()

add_executable(isolated_doctor isolation.cpp $<TARGET_OBJECTS:doctor>)
# With this file ahead of the static library, the linker has no use for survey.cpp.
add_executable(cpu_only_doctor
  "${PROJECT_SOURCE_DIR}/lib/doctor/survey_absent.cpp" $<TARGET_OBJECTS:doctor>)
foreach(program isolated_doctor cpu_only_doctor)
  gpt2_test_options(${program})
  target_link_libraries(${program} PRIVATE gpt2_cli spdlog::spdlog ${CMAKE_DL_LIBS})
endforeach()
