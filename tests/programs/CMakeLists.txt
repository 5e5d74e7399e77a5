if(NOT GPT2_BUILD_PROGRAMS)
  return()
endif()

find_package(Python3 3.10 COMPONENTS Interpreter)

# The other scripts drive the programs through POSIX terminals and signals.
if(WIN32)
  add_test(NAME programs.windows
    COMMAND "${Python3_EXECUTABLE}" -B run_tests.py windows_programs
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(programs.windows PROPERTIES SKIP_RETURN_CODE 4
    ENVIRONMENT "GPT2_BIN=$<TARGET_FILE_DIR:generate>;GPT2_EMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}")
  return()
endif()

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
if(NOT GPT2_DOWNLOADS)
  list(FILTER scripts EXCLUDE REGEX "test_(adapters|download|formats)\\.py$")
endif()
foreach(script ${scripts})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" topic "${script}")
  add_test(NAME programs.${topic}
    COMMAND "${Python3_EXECUTABLE}" -B run_tests.py test_${topic}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(programs.${topic} PROPERTIES SKIP_RETURN_CODE 4
    ENVIRONMENT "GPT2_BIN=$<TARGET_FILE_DIR:generate>" TIMEOUT 600)
  if(NOT TARGET gpt2::grammar)
    set_property(TEST programs.${topic} APPEND PROPERTY ENVIRONMENT GPT2_WITHOUT_GRAMMAR=1)
  endif()
  if(NOT GPT2_CUDA)
    set_property(TEST programs.${topic} APPEND PROPERTY ENVIRONMENT GPT2_CUDA_TURNED_OFF=1)
  endif()
  if(NOT Python3_FOUND)
    set_tests_properties(programs.${topic} PROPERTIES DISABLED ON)
  endif()
endforeach()
