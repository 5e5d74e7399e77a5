// fmt's compiled part, so that a host needs no libfmt. With fmt header-only in every file, each
// would compile all of this again.
//
// Other files call `vformat`, or what `vformat` calls, which varies with fmt's version. So this one
// is built without inlining, and the linker finds each of them here.
#undef FMT_HEADER_ONLY
#define FMT_HEADER_ONLY

#include <spdlog/fmt/fmt.h>

#include <string>

namespace gpt2 {

extern std::string (*const formatter)(fmt::string_view, fmt::format_args);
std::string (*const formatter)(fmt::string_view, fmt::format_args) = fmt::vformat;

}  // namespace gpt2
