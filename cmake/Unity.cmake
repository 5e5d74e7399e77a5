# Keeps the build short and the library small. Most of a small file's time goes to parsing headers,
# so the files of a folder are compiled as one unit, and only hot code is fully optimised.
# CMake's own unity builds are not used, because their units cannot have flags of their own.
option(GPT2_UNITY "Compile the files of each folder as one" ON)
set(CMAKE_UNITY_BUILD OFF)

# These files stay objects of their own. log.cpp renames a namespace for the headers that it
# includes, and command_line.cpp is enough work for one core. The linker swaps each of the others
# for a stand-in, in a test or in a package.
set(gpt2_compiled_alone
  "(/(command_line|log|models_dir|sentencepiece|shared_library|survey)|_absent)\\.cpp$")

# Has files of the current folder fully optimised, although the folder as a whole is not.
function(gpt2_hot_sources)
  list(TRANSFORM ARGN PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
  foreach(file IN LISTS ARGN)
    if(NOT EXISTS "${file}")
      message(FATAL_ERROR "gpt2_hot_sources names ${file}, which does not exist")
    endif()
  endforeach()
  set_property(GLOBAL APPEND PROPERTY GPT2_HOT_SOURCES ${ARGN})
endfunction()

# Sets `level` to the flag that replaces a release build's -O3 for `path`, or to nothing.
function(gpt2_optimisation path level)
  get_property(hot GLOBAL PROPERTY GPT2_HOT_SOURCES)
  if(MSVC OR CMAKE_BUILD_TYPE STREQUAL Debug OR "${PROJECT_SOURCE_DIR}/${path}" IN_LIST hot)
    set(${level} "" PARENT_SCOPE)
  elseif(EMSCRIPTEN AND NOT path MATCHES "^lib/(cpu|sampling)/")
    # A page's visitors download all of it.
    set(${level} -Oz PARENT_SCOPE)
  elseif(path MATCHES "^lib/(cuda/|formats/encodings/json)")
    set(${level} -O2 PARENT_SCOPE)
  elseif(path MATCHES "^lib/(base|c|doctor|engine|formats|load|model)/"
      OR path MATCHES "^lib/cpu/(isa|layout|weight_loader)"
      OR path MATCHES "^lib/sampling/(encoder|generation|stop_filter|text_ends|word_ban)")
    set(${level} -Os PARENT_SCOPE)
  elseif(path MATCHES "^(examples/programs|lib/grammar)/")
    set(${level} -O1 PARENT_SCOPE)
  else()
    set(${level} "" PARENT_SCOPE)
  endif()
endfunction()

# Sets `alone` if `file` cannot share a unit with its neighbours in `target`.
function(gpt2_is_compiled_alone target file alone)
  set(${alone} ON PARENT_SCOPE)
  if(NOT GPT2_UNITY OR file MATCHES "${gpt2_compiled_alone}")
    return()
  endif()
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES SKIP_UNITY_BUILD_INCLUSION)
    get_property(value SOURCE "${file}" TARGET_DIRECTORY ${target} PROPERTY ${property})
    if(value)
      return()
    endif()
  endforeach()
  set(${alone} OFF PARENT_SCOPE)
endfunction()

# Replaces the C++ files of `target` with one unit for each folder and level of optimisation. The
# folders in lib/, and examples/programs, take in their subfolders, but for those with windows.h.
function(gpt2_join_sources target)
  get_target_property(home ${target} SOURCE_DIR)
  get_target_property(listed ${target} SOURCES)
  set(sources "")
  set(units "")
  foreach(source IN LISTS listed)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${home}" NORMALIZE OUTPUT_VARIABLE file)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE path)
    if(NOT path MATCHES "^(bindings|examples|lib|tests)/[A-Za-z0-9_/]+\\.cpp$")
      list(APPEND sources "${source}")
      continue()
    endif()
    gpt2_optimisation("${path}" level)
    gpt2_is_compiled_alone(${target} "${file}" alone)
    set(unit "${path}")
    if(NOT alone)
      cmake_path(GET path PARENT_PATH folder)
      if(NOT folder MATCHES "/windows$")
        string(REGEX REPLACE "^(lib/[a-z]+|examples/programs)/.*" "\\1" folder "${folder}")
      endif()
      string(REPLACE / - unit "${folder}${level}")
    endif()
    list(APPEND units ${unit})
    list(APPEND ${unit}_files "${file}")
    set(${unit}_level ${level})
  endforeach()

  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    set(file "${${unit}_files}")
    list(LENGTH file count)
    if(count GREATER 1)
      list(TRANSFORM file REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE lines)
      list(JOIN lines "" lines)
      set(file "${PROJECT_BINARY_DIR}/unity/${target}/${unit}.cpp")
      file(CONFIGURE OUTPUT "${file}" CONTENT "@lines@" @ONLY)
      # g++ takes an included file for a header, where a type of an unnamed namespace is suspect.
      set_property(SOURCE "${file}" TARGET_DIRECTORY ${target}
        PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
    endif()
    if(${unit}_level)
      # First in the list, so that a file's own flags override it.
      get_property(own SOURCE "${file}" TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS)
      set_property(SOURCE "${file}" TARGET_DIRECTORY ${target}
        PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:${${unit}_level}> ${own})
    endif()
    list(APPEND sources "${file}")
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES "${sources}")
endfunction()

# Call it last, once every folder has added its files.
function(gpt2_join_all_sources)
  get_property(targets GLOBAL PROPERTY GPT2_TARGETS)
  foreach(target IN LISTS targets)
    gpt2_join_sources(${target})
  endforeach()
endfunction()
