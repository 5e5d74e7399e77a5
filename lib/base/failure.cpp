#include "base/failure.hpp"

#include <new>

namespace gpt2 {

void throw_failure(ErrorCode code, std::string&& message) {
  throw Failure({code, std::move(message)});
}

Error current_error() noexcept {
  try {
    try {
      throw;
    } catch (const Failure& failure) {
      return failure.error();
    } catch (const std::bad_alloc&) {
      return {ErrorCode::out_of_memory,
              "the system ran out of memory; free some, or set a lower memory budget"};
    } catch (const std::exception& exception) {
      return {ErrorCode::internal, exception.what()};
    } catch (...) {
      return {ErrorCode::internal, "a callback threw an exception"};
    }
  } catch (...) {
    // Short enough for every std::string to hold without allocating.
    return {ErrorCode::out_of_memory, "out of memory"};
  }
}

}  // namespace gpt2
