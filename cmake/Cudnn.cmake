# cuDNN is opened at run time, so a build needs only its headers and NVIDIA's cudnn-frontend.
option(GPT2_CUDNN "Build cuDNN's fused attention, if its headers are installed" ON)

# Sets `version` from the three macros that `header` defines, named `prefix` and then MAJOR and so on.
function(gpt2_read_version header prefix version)
  file(STRINGS "${header}" lines REGEX "^#define ${prefix}(MAJOR|MINOR|PATCH)[A-Z_]* +[0-9]+$")
  list(TRANSFORM lines REPLACE ".* " "")
  list(JOIN lines "." joined)
  set(${version} "${joined}" PARENT_SCOPE)
endfunction()

function(gpt2_why_no_cudnn reason)
  set(${reason} "GPT2_CUDNN is off" PARENT_SCOPE)
  if(NOT GPT2_CUDNN)
    return()
  endif()

  if(WIN32)
    # cudnn-frontend opens its libraries another way there, and only with CUDA 13.
    set(${reason} "it is not supported on Windows" PARENT_SCOPE)
    return()
  endif()

  find_path(GPT2_CUDNN_INCLUDE_DIR cudnn_version.h
    HINTS ${CUDNN_ROOT} ENV CUDNN_ROOT ENV CUDNN_PATH ${GPT2_CUDA_INCLUDE_DIR}
    PATH_SUFFIXES include DOC "Holds cudnn.h")
  if(NOT EXISTS "${GPT2_CUDNN_INCLUDE_DIR}/cudnn_version.h")
    set(${reason} "cudnn.h was not found" PARENT_SCOPE)
    return()
  endif()
  gpt2_read_version("${GPT2_CUDNN_INCLUDE_DIR}/cudnn_version.h" CUDNN_ version)
  if(version VERSION_LESS 9.10.2)
    set(${reason} "${GPT2_CUDNN_INCLUDE_DIR} holds cuDNN ${version}, not 9.10.2 or later"
      PARENT_SCOPE)
    return()
  endif()

  find_file(gpt2_found_nvrtc nvrtc.h HINTS ${GPT2_CUDA_INCLUDE_DIR} NO_DEFAULT_PATH NO_CACHE)
  if(NOT gpt2_found_nvrtc)
    set(${reason} "the CUDA toolkit lacks nvrtc.h" PARENT_SCOPE)
    return()
  endif()

  find_path(GPT2_CUDNN_FRONTEND_DIR cudnn_frontend_version.h DOC "Holds cudnn_frontend.h")
  set(header "${GPT2_CUDNN_FRONTEND_DIR}/cudnn_frontend_version.h")
  if(NOT EXISTS "${header}")
    set(${reason} "cudnn_frontend.h was not found (./run fetches it for --cudnn, or a card from sm_80 on)"
      PARENT_SCOPE)
    return()
  endif()
  # An earlier version might call the CUDA runtime behind our back; none has been checked.
  gpt2_read_version("${header}" CUDNN_FRONTEND_ version)
  if(version VERSION_LESS 1.35)
    set(${reason} "${GPT2_CUDNN_FRONTEND_DIR} holds cudnn-frontend ${version}, not 1.35 or later"
      PARENT_SCOPE)
    return()
  endif()
  set(${reason} "" PARENT_SCOPE)
endfunction()

gpt2_why_no_cudnn(gpt2_no_cudnn_reason)
if(gpt2_no_cudnn_reason)
  message(STATUS "libgpt2: building without cuDNN: ${gpt2_no_cudnn_reason}")
else()
  set(GPT2_WITH_CUDNN ON)
  message(STATUS "libgpt2: building with cuDNN, from ${GPT2_CUDNN_INCLUDE_DIR}")
endif()

# Compiles FusedAttention, from the current folder, into the library.
function(gpt2_add_fused_attention)
  target_sources(gpt2 PRIVATE fused_attention.cpp)
  if(NOT GPT2_WITH_CUDNN)
    target_sources(gpt2 PRIVATE fused_attention_absent.cpp)
    return()
  endif()

  # It runs once for each engine, so it is not optimised. Only this file is given cuDNN's headers.
  if(MSVC)
    set(flags /Od /bigobj)
  else()
    set(flags -O0 -g0)
  endif()
  foreach(folder "${GPT2_CUDNN_FRONTEND_DIR}" "${GPT2_CUDNN_INCLUDE_DIR}")
    if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
      string(STRIP "${CMAKE_INCLUDE_SYSTEM_FLAG_CXX}" include)
      list(APPEND flags "${include}${folder}")
    endif()
  endforeach()
  target_sources(gpt2 PRIVATE fused_attention_cudnn.cpp)
  set_source_files_properties(fused_attention_cudnn.cpp TARGET_DIRECTORY gpt2
    PROPERTIES COMPILE_OPTIONS "${flags}")
endfunction()
