# What only pip's build does: it gets XGrammar's sources, and says what goes into the wheel.

# The sources come from the package index that pip is set to use, since that can be reached even
# where GitHub cannot. ./run gets them in the same way, and its copy is used if it is there.
function(gpt2_find_xgrammar)
  file(READ "${PROJECT_SOURCE_DIR}/scripts/grammar.sh" script)
  string(REGEX MATCH "/(xgrammar-([0-9.]+))\nxgrammar_sha256=([0-9a-f]+)" pin "${script}")
  set(name ${CMAKE_MATCH_1})
  set(folder "${PROJECT_SOURCE_DIR}/build/${name}")
  if(NOT EXISTS "${folder}")
    set(folder "${PROJECT_BINARY_DIR}/${name}")
  endif()
  if(NOT EXISTS "${folder}")
    set(scratch "${folder}.partial")
    file(WRITE "${scratch}/requirements.txt"
      "xgrammar==${CMAKE_MATCH_2} --hash=sha256:${CMAKE_MATCH_3}\n")
    execute_process(RESULT_VARIABLE status COMMAND "${Python_EXECUTABLE}" -m pip download
      --no-deps --no-binary xgrammar --dest "${scratch}" --requirement "${scratch}/requirements.txt")
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "pip could not download the sources of ${name}. Unpack them, and give "
        "the folder with -C cmake.define.FETCHCONTENT_SOURCE_DIR_XGRAMMAR=FOLDER")
    endif()
    file(ARCHIVE_EXTRACT INPUT "${scratch}/${name}.tar.gz" DESTINATION "${scratch}")
    file(RENAME "${scratch}/${name}" "${folder}")
    file(REMOVE_RECURSE "${scratch}")
  endif()
  set(FETCHCONTENT_SOURCE_DIR_XGRAMMAR "${folder}" CACHE PATH "XGrammar's sources" FORCE)
endfunction()

if(NOT EXISTS "${FETCHCONTENT_SOURCE_DIR_XGRAMMAR}")
  gpt2_find_xgrammar()
endif()
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
install(TARGETS gpt2_python LIBRARY DESTINATION libgpt2)

# The licences of what is compiled in. Those of picojson and robin_map head their headers.
set(licences "${SKBUILD_METADATA_DIR}/licenses")
gpt2_install_licences("${licences}")
foreach(licence LICENSE NOTICE 3rdparty/picojson/picojson.h)
  install(FILES "${FETCHCONTENT_SOURCE_DIR_XGRAMMAR}/${licence}" DESTINATION "${licences}/xgrammar")
endforeach()
install(FILES "${FETCHCONTENT_SOURCE_DIR_XGRAMMAR}/3rdparty/dlpack/LICENSE" DESTINATION "${licences}/dlpack")
cmake_path(GET nanobind_ROOT PARENT_PATH nanobind)
install(FILES "${nanobind}-${nanobind_VERSION}.dist-info/licenses/LICENSE"
  "${nanobind}/ext/robin_map/include/tsl/robin_map.h" DESTINATION "${licences}/nanobind")

# Shared libraries that a user's machine may lack, such as SentencePiece, go into the wheel too.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Unlike RUNPATH, RPATH also holds for the libraries that those need.
  target_link_options(gpt2_python PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(gpt2_python PROPERTIES INSTALL_RPATH "$ORIGIN/libs")
  install(CODE "set(licences \"${licences}\")")
  install(CODE [[
    file(GET_RUNTIME_DEPENDENCIES MODULES "$<TARGET_FILE:gpt2_python>" RESOLVED_DEPENDENCIES_VAR needed
      PRE_EXCLUDE_REGEXES "^ld" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.")
    foreach(library IN LISTS needed)
      # A wheel cannot hold links.
      file(REAL_PATH "${library}" content)
      cmake_path(GET library FILENAME name)
      file(INSTALL "${content}" DESTINATION "${CMAKE_INSTALL_PREFIX}/libgpt2/libs" RENAME "${name}")

      execute_process(COMMAND dpkg-query --search "*/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
      string(REGEX MATCH "^[^:,]+" package "${owner}")
      file(REAL_PATH "/usr/share/doc/${package}/copyright" licence)
      if(EXISTS "${licence}")
        file(INSTALL "${licence}" DESTINATION "${licences}/${name}")
      else()
        message(WARNING "The wheel holds ${name}. Add its licence before passing the wheel on.")
      endif()
    endforeach()]])
endif()
