# A host project that has no C++ compiler enabled.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES C)

find_package(gpt2 0.1 REQUIRED)
foreach(kind static shared)
  add_executable(host_${kind} host.c)
  target_link_libraries(host_${kind} PRIVATE gpt2::${kind})
endforeach()
