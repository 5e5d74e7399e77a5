# The web module, as static files in one folder. A machine cannot compile instructions that it
# lacks, so each set of primitives has a build of its own, and libgpt2.js fetches one.
set(GPT2_WEB_DIR "${PROJECT_BINARY_DIR}/web" CACHE PATH "Where the web module's files go")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${GPT2_WEB_DIR}")

foreach(file libgpt2.js libgpt2.d.ts engine.js model_file.js package.json)
  configure_file(${file} "${GPT2_WEB_DIR}/${file}" COPYONLY)
endforeach()

add_library(gpt2_web OBJECT binding.cpp)
gpt2_compile_options(gpt2_web)
target_compile_options(gpt2_web PRIVATE -Oz)
target_link_libraries(gpt2_web PUBLIC gpt2::gpt2 embind)
target_link_options(gpt2_web PUBLIC
  -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=web,worker,node -sFILESYSTEM=0 -sAUTO_NATIVE_LIBRARIES=0
  -sEXPORTED_RUNTIME_METHODS=PThread,wasmMemory "--pre-js=${CMAKE_CURRENT_SOURCE_DIR}/prelude.js"
  # A page's content security policy may forbid eval.
  -sDYNAMIC_EXECUTION=0
  # Workers start only while their parent is idle, so they are made before the engine needs them.
  -sPTHREAD_POOL_SIZE=Module.workers -sSTACK_SIZE=1MB -sDEFAULT_PTHREAD_STACK_SIZE=256KB
  # The memory grows by no more than is asked for.
  -sALLOW_MEMORY_GROWTH -sINITIAL_MEMORY=4MB -sMAXIMUM_MEMORY=4GB -sMEMORY_GROWTH_GEOMETRIC_STEP=0
  -Wno-pthreads-mem-growth)
set_property(TARGET gpt2_web PROPERTY INTERFACE_LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/prelude.js")

add_executable(simd)
target_link_libraries(simd PRIVATE gpt2_web)

foreach(weights unsigned signed)
  # These kernels come first, so the linker never takes those of the archive.
  add_executable(relaxed_${weights})
  target_link_libraries(relaxed_${weights} PRIVATE gpt2_web gpt2_kernels_relaxed_${weights})
  add_custom_target(probe_${weights} ALL VERBATIM COMMAND "${CMAKE_COMMAND}" -E copy_if_different
    "${PROJECT_BINARY_DIR}/kernels/probe_${weights}.wasm" "${GPT2_WEB_DIR}")
  add_dependencies(probe_${weights} gpt2_probe_${weights})
endforeach()
