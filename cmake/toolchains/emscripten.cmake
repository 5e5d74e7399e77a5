# The Emscripten that is on the path, with SIMD, threads and WebAssembly's own exceptions.
find_program(EMCC emcc REQUIRED)
file(REAL_PATH "${EMCC}" emcc)
cmake_path(GET emcc PARENT_PATH emscripten_root)
include("${emscripten_root}/cmake/Modules/Platform/Emscripten.cmake")

set(CMAKE_C_FLAGS_INIT "-pthread -msimd128")
set(CMAKE_CXX_FLAGS_INIT "-pthread -msimd128 -fwasm-exceptions")
# Above -O1 a link runs Binaryen, and conda-forge's is too old for its own Emscripten.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-O1 -Wl,--strip-all,--compress-relocations")
# To link a trial program, Emscripten would first build a second C library, for debugging.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
