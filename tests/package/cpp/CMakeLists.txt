# A host project, as a game's would be. It takes libgpt2 from GPT2_URL, or else finds it installed.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

add_compile_options(-fno-exceptions -fno-rtti -ffast-math -fvisibility=hidden -Wall -Wextra -Werror)

if(GPT2_URL)
  include(FetchContent)
  FetchContent_Declare(gpt2 GIT_REPOSITORY "${GPT2_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(gpt2)
else()
  find_package(gpt2 0.1 REQUIRED)
endif()

foreach(kind gpt2 static shared)
  add_executable(host_${kind} host.cpp)
  target_link_libraries(host_${kind} PRIVATE gpt2::${kind})
endforeach()

# What this is compiled with shows whether libgpt2 left the host's flags alone.
add_library(bystander OBJECT EXCLUDE_FROM_ALL host.cpp)
