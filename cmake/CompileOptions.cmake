# Applied target by target, so that a host project's own flags stay as they are.
function(gpt2_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # A compiler that fuses a * b + c on its own would give each machine different bits.
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -fno-fast-math
    -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${GPT2_WERROR}>:-Werror>)
endfunction()
