# Fails if an object for one instruction set defines a symbol outside its own namespace: the linker
# could take that copy for the portable path too.
execute_process(COMMAND "${NM}" -g --defined-only "${OBJECT}"
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES "${ISA}")
  message(FATAL_ERROR "${OBJECT} has no symbol of ${ISA}")
endif()
# The second pattern is the compilers' own exception helpers, which hold no vector code.
string(REGEX REPLACE "[^\n]*(${ISA}|personality|__clang_call_terminate|asan_)[^\n]*\n" ""
  shared "${symbols}")
# MinGW reaches another object's data through a shared pointer, which is no code either.
string(REGEX REPLACE "[^\n]* R \\.refptr\\.[^\n]*\n" "" shared "${shared}")
if(shared)
  message(FATAL_ERROR "${OBJECT} shares:\n${shared}")
endif()
