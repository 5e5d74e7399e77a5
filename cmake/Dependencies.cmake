# The system's package where there is one, else a pinned release. For an offline or cross build,
# point FETCHCONTENT_SOURCE_DIR_<NAME> at the sources.
include(FetchContent)

function(gpt2_fetch name repository tag)
  message(STATUS "libgpt2: ${name} is not installed, so fetching ${tag}")
  # What is fetched becomes part of our libraries, and is not installed by itself.
  set(BUILD_SHARED_LIBS OFF)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  set(UTF8PROC_INSTALL OFF)
  set(build_type "${CMAKE_BUILD_TYPE}")
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON ${ARGN})
  FetchContent_MakeAvailable(${name})
  if(NOT "${CMAKE_BUILD_TYPE}" STREQUAL build_type)
    # Some projects set a build type if there is none, which would affect the whole host.
    set_property(CACHE CMAKE_BUILD_TYPE PROPERTY VALUE "${build_type}")
  endif()
  set(${name}_SOURCE_DIR "${${name}_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

# Installs the licences of what the library compiles in, and of any further NAME:DEBIAN_PACKAGE.
# Each comes from its fetched sources, or from Debian's package.
function(gpt2_install_licences destination)
  foreach(pair spdlog:libspdlog-dev fmt:libfmt-dev nlohmann_json:nlohmann-json3-dev
      utf8proc:libutf8proc-dev ${ARGN})
    string(REGEX MATCH "(.*):(.*)" pair ${pair})
    set(name ${CMAKE_MATCH_1})
    set(licences /usr/share/doc/${CMAKE_MATCH_2}/copyright)
    if(${name}_SOURCE_DIR)
      file(GLOB licences "${${name}_SOURCE_DIR}/LICENSE" "${${name}_SOURCE_DIR}/LICENSE.[Mm]*"
        "${${name}_SOURCE_DIR}/COPYING" "${${name}_SOURCE_DIR}/include/spdlog/fmt/bundled/fmt.license.rst")
    endif()
    install(FILES ${licences} DESTINATION "${destination}/${name}" OPTIONAL)
  endforeach()
endfunction()

find_package(Threads REQUIRED)

find_package(spdlog 1.9 QUIET)
if(NOT TARGET spdlog::spdlog)
  gpt2_fetch(spdlog https://github.com/gabime/spdlog.git v1.15.3)
  # Only the tests link it, and a host's flags may not suit it.
  set_target_properties(spdlog PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
# lib/base/log.cpp compiles what we use of it, and nothing is linked.
add_library(gpt2_spdlog_headers INTERFACE IMPORTED)
target_include_directories(gpt2_spdlog_headers INTERFACE
  "$<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_INCLUDE_DIRECTORIES>")
target_compile_definitions(gpt2_spdlog_headers INTERFACE
  "$<FILTER:$<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_COMPILE_DEFINITIONS>,EXCLUDE,_SHARED>")

find_package(nlohmann_json 3.10 QUIET)
if(NOT TARGET nlohmann_json::nlohmann_json)
  gpt2_fetch(nlohmann_json https://github.com/nlohmann/json.git v3.11.3)
endif()

# Debian ships no CMake package for utf8proc. The archive is preferred, so that a host need not
# install the shared library.
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc)
if(UTF8PROC_INCLUDE_DIR AND UTF8PROC_LIBRARY)
  add_library(gpt2_utf8proc UNKNOWN IMPORTED)
  set_target_properties(gpt2_utf8proc PROPERTIES
    IMPORTED_LOCATION "${UTF8PROC_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${UTF8PROC_INCLUDE_DIR}")
  if(WIN32 AND UTF8PROC_LIBRARY MATCHES "(libutf8proc\\.a|_static\\.lib)$")
    target_compile_definitions(gpt2_utf8proc INTERFACE UTF8PROC_STATIC)
  endif()
else()
  gpt2_fetch(utf8proc https://github.com/JuliaStrings/utf8proc.git v2.9.0)
  add_library(gpt2_utf8proc ALIAS utf8proc)
endif()

# Few models need it, so it is never fetched.
if(GPT2_SENTENCEPIECE)
  find_path(SENTENCEPIECE_INCLUDE_DIR sentencepiece_processor.h)
  find_library(SENTENCEPIECE_LIBRARY sentencepiece)
  if(SENTENCEPIECE_INCLUDE_DIR AND SENTENCEPIECE_LIBRARY)
    add_library(gpt2_sentencepiece UNKNOWN IMPORTED)
    set_target_properties(gpt2_sentencepiece PROPERTIES
      IMPORTED_LOCATION "${SENTENCEPIECE_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${SENTENCEPIECE_INCLUDE_DIR}")
  else()
    message(STATUS "libgpt2: SentencePiece is not installed, so spiece.model will be refused")
  endif()
endif()

# Builds a static curl that speaks only HTTP, and uses the TLS and certificates of Windows.
function(gpt2_fetch_curl)
  foreach(option HTTP_ONLY CURL_USE_SCHANNEL CURL_DISABLE_INSTALL BUILD_STATIC_LIBS)
    set(${option} ON)
  endforeach()
  foreach(option BUILD_SHARED_LIBS BUILD_CURL_EXE BUILD_TESTING BUILD_EXAMPLES BUILD_LIBCURL_DOCS
      BUILD_MISC_DOCS CURL_ENABLE_EXPORT_TARGET CURL_ZLIB CURL_BROTLI CURL_ZSTD CURL_USE_LIBPSL
      CURL_USE_LIBSSH2 USE_LIBIDN2 USE_NGHTTP2)
    set(${option} OFF)
  endforeach()
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  gpt2_fetch(curl https://github.com/curl/curl.git curl-8_14_1)
  set(curl_SOURCE_DIR "${curl_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

if(GPT2_BUILD_PROGRAMS)
  if(GPT2_DOWNLOADS AND WIN32)
    find_package(CURL QUIET)
    if(NOT TARGET CURL::libcurl)
      gpt2_fetch_curl()
    endif()
  elseif(GPT2_DOWNLOADS)
    find_package(CURL REQUIRED)
    find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  endif()
  # A Windows console edits lines itself. macOS comes with libedit.
  if(NOT WIN32)
    find_path(LIBEDIT_INCLUDE_DIR histedit.h REQUIRED)
    find_library(LIBEDIT_LIBRARY edit REQUIRED)
    add_library(gpt2_libedit UNKNOWN IMPORTED)
    set_target_properties(gpt2_libedit PROPERTIES
      IMPORTED_LOCATION "${LIBEDIT_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${LIBEDIT_INCLUDE_DIR}")
  endif()
  find_package(CLI11 2.1 QUIET)
  if(NOT TARGET CLI11::CLI11)
    gpt2_fetch(cli11 https://github.com/CLIUtils/CLI11.git v2.4.2)
  endif()
endif()

if(GPT2_BUILD_TESTS)
  find_package(Catch2 QUIET)
  if(NOT TARGET Catch2::Catch2)
    gpt2_fetch(catch2 https://github.com/catchorg/Catch2.git v2.13.10)
  endif()

  find_package(Eigen3 QUIET NO_MODULE)
  if(NOT TARGET Eigen3::Eigen)
    # Headers alone: Eigen's own project would add its tests and tools to ours.
    gpt2_fetch(eigen https://gitlab.com/libeigen/eigen.git 3.4.0 SOURCE_SUBDIR headers-only)
    add_library(Eigen3::Eigen INTERFACE IMPORTED)
    target_include_directories(Eigen3::Eigen INTERFACE "${eigen_SOURCE_DIR}")
  endif()

  # For the CUDA emulator alone, whose tests are skipped without it.
  find_path(BOOST_CONTEXT_INCLUDE_DIR boost/context/detail/fcontext.hpp)
  find_library(BOOST_CONTEXT_LIBRARY NAMES libboost_context.a boost_context)
  if(BOOST_CONTEXT_INCLUDE_DIR AND BOOST_CONTEXT_LIBRARY)
    add_library(gpt2_boost_context UNKNOWN IMPORTED)
    set_target_properties(gpt2_boost_context PROPERTIES
      IMPORTED_LOCATION "${BOOST_CONTEXT_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${BOOST_CONTEXT_INCLUDE_DIR}")
  endif()
endif()
