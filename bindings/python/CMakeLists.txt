# The Python package. pip builds it through pyproject.toml. In any other build, the target
# gpt2_python puts it in python/ of the build folder, for PYTHONPATH.
if(NOT GPT2_GRAMMAR)
  message(FATAL_ERROR "The Python package has patterns and schemas, so it needs -DGPT2_GRAMMAR=ON")
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(gpt2_python STABLE_ABI NB_DOMAIN libgpt2 NB_SUPPRESS_WARNINGS
  src/call.cpp src/module.cpp src/values.cpp)
gpt2_compile_options(gpt2_python)
target_link_libraries(gpt2_python PRIVATE gpt2::static gpt2::grammar)
set(package "${PROJECT_BINARY_DIR}/python/libgpt2")
# The expression keeps a generator with several configurations from adding a folder for each.
set_target_properties(gpt2_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "$<1:${package}>")
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Other packages in the process have an fmt and a CUDA runtime of their own.
  target_link_options(gpt2_python PRIVATE LINKER:--exclude-libs,ALL,--as-needed)
endif()

if(SKBUILD)
  include(Wheel.cmake)
  return()
endif()

file(GLOB scripts CONFIGURE_DEPENDS libgpt2/*.py libgpt2/*.pyi libgpt2/py.typed)
add_custom_target(gpt2_python_scripts
  COMMAND "${CMAKE_COMMAND}" -E make_directory "${package}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different ${scripts} "${package}" VERBATIM)
add_dependencies(gpt2_python gpt2_python_scripts)

if(GPT2_BUILD_TESTS)
  add_test(NAME python COMMAND "${Python_EXECUTABLE}" -B -m pytest -p no:cacheprovider
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(python PROPERTIES TIMEOUT 600
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;GPT2_BIN=$<TARGET_FILE_DIR:make_model>")
endif()
