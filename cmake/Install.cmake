# The libraries and headers, a CMake package, pkg-config files and CPack's archive. No path in them
# names the prefix, so it can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(gpt2_package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/gpt2")

# Gathers what a program must link beside the static library. Archives are installed with it, and
# go into gpt2_archives. The system's libraries go into gpt2_system_flags.
function(gpt2_gather_dependencies)
  foreach(item ${ARGN})
    set(file "${item}")
    cmake_path(GET item FILENAME name)
    if(TARGET ${item})
      get_target_property(type ${item} TYPE)
      get_target_property(imported ${item} IMPORTED)
      if(type STREQUAL INTERFACE_LIBRARY)
        get_target_property(needs ${item} INTERFACE_LINK_LIBRARIES)
        if(needs)
          gpt2_gather_dependencies(${needs})
        endif()
        continue()
      elseif(imported)
        get_target_property(file ${item} LOCATION)
        cmake_path(GET file FILENAME name)
      else()
        set(file $<TARGET_FILE:${item}>)
        set(name ${CMAKE_STATIC_LIBRARY_PREFIX}${item}${CMAKE_STATIC_LIBRARY_SUFFIX})
      endif()
    elseif(NOT IS_ABSOLUTE "${item}")
      if(NOT item MATCHES "^-")
        string(PREPEND item -l)
      endif()
      list(APPEND gpt2_system_flags ${item})
      continue()
    endif()

    if(name MATCHES "\\${CMAKE_STATIC_LIBRARY_SUFFIX}$")
      install(FILES "${file}" DESTINATION "${CMAKE_INSTALL_LIBDIR}/gpt2" RENAME ${name})
      list(APPEND gpt2_archives ${name})
    else()
      cmake_path(GET file PARENT_PATH folder)
      if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND gpt2_system_flags "-L${folder}")
      endif()
      string(REGEX REPLACE "^lib([^.]*).*" "-l\\1" flag "${name}")
      list(APPEND gpt2_system_flags ${flag})
    endif()
  endforeach()
  set(gpt2_archives ${gpt2_archives} PARENT_SCOPE)
  set(gpt2_system_flags ${gpt2_system_flags} PARENT_SCOPE)
endfunction()

set(gpt2_archives "")
set(gpt2_system_flags "")
get_target_property(gpt2_dependencies gpt2 LINK_LIBRARIES)
# CMake marks with these the links that were added in another folder.
list(FILTER gpt2_dependencies EXCLUDE REGEX "^::@")
gpt2_gather_dependencies(${gpt2_dependencies})
# A C program's linker does not add these by itself.
set(gpt2_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER gpt2_runtime INCLUDE REGEX "c\\+\\+|^m$")
list(TRANSFORM gpt2_runtime PREPEND -l)

# The CMake package

get_target_property(gpt2_links gpt2 INTERFACE_LINK_LIBRARIES)
list(TRANSFORM gpt2_links REPLACE ".+" "$<BUILD_INTERFACE:\\0>" REGEX "^[^:]")
set_target_properties(gpt2 PROPERTIES EXPORT_NAME static INTERFACE_LINK_LIBRARIES "${gpt2_links}")
set_target_properties(gpt2_shared PROPERTIES EXPORT_NAME shared EXCLUDE_FROM_ALL OFF)
install(TARGETS gpt2 gpt2_shared EXPORT gpt2 INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
if(GPT2_GRAMMAR)
  set_target_properties(gpt2_grammar_shared PROPERTIES EXCLUDE_FROM_ALL OFF)
  install(TARGETS gpt2_grammar gpt2_grammar_shared EXPORT gpt2)
endif()
install(EXPORT gpt2 NAMESPACE gpt2:: FILE gpt2-targets.cmake DESTINATION "${gpt2_package_dir}")
install(DIRECTORY include/gpt2 TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
gpt2_install_licences("${CMAKE_INSTALL_DOCDIR}" cli11:libcli11-dev curl:-)

set(gpt2_default_kind static)
if(BUILD_SHARED_LIBS AND NOT MSVC)
  set(gpt2_default_kind shared)
endif()
configure_package_config_file(cmake/gpt2-config.cmake.in package/gpt2-config.cmake
  INSTALL_DESTINATION "${gpt2_package_dir}" PATH_VARS CMAKE_INSTALL_LIBDIR
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(package/gpt2-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES
  "${PROJECT_BINARY_DIR}/package/gpt2-config.cmake"
  "${PROJECT_BINARY_DIR}/package/gpt2-config-version.cmake"
  DESTINATION "${gpt2_package_dir}")

# pkg-config. The static library has a file of its own, since -lgpt2 finds the shared one.

function(gpt2_install_pkg_config name)
  list(JOIN ARGN " " libraries)
  set(folder "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
  file(RELATIVE_PATH includes "${folder}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file(cmake/gpt2.pc.in package/${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/package/${name}.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

if(NOT MSVC)
  if(APPLE)
    list(TRANSFORM gpt2_archives PREPEND "\${libdir}/gpt2/")
    list(PREPEND gpt2_archives "\${libdir}/libgpt2.a")
  else()
    # pkgconf escapes a prefix's spaces only after a flag.
    list(TRANSFORM gpt2_archives PREPEND -l:)
    list(PREPEND gpt2_archives "-L\${libdir}" "-L\${libdir}/gpt2" -l:libgpt2.a)
  endif()
  gpt2_install_pkg_config(gpt2 "-L\${libdir}" -lgpt2)
  gpt2_install_pkg_config(gpt2-static ${gpt2_archives} ${gpt2_system_flags} ${gpt2_runtime})
endif()

# The archive

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  if(WIN32)
    set(CPACK_GENERATOR ZIP)
  endif()
  set(CPACK_PACKAGE_NAME libgpt2)
  string(TOLOWER "${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" CPACK_SYSTEM_NAME)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "/build[^/]*/" "/models/[^/]+/")
  include(CPack)
endif()
