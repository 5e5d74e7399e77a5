
#include <new>

#include "system/process.hpp"
#include "system/streams.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

int exit_status(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_input:
      return 2;
    case ErrorCode::bad_model:
    case ErrorCode::no_vocabulary:
    case ErrorCode::no_base:
      return 3;
    case ErrorCode::out_of_memory:
      return 4;
    case ErrorCode::device:
      return 5;
    case ErrorCode::cancelled:
      return 130;
    case ErrorCode::busy:
    case ErrorCode::internal:
      break;
  }
  return 1;
}

int report(ErrorCode code, const char* message) {
  // Ctrl-C makes the call that is under way fail, and that failure's own message would mislead.
  if (interrupted()) {
    say(Level::info, "interrupted");
    return exit_status(ErrorCode::cancelled);
  }
  say(Level::error, message);
  return exit_status(code);
}

}  // namespace

int run_program(int argc, const char* const* argv, void (*body)(Arguments)) noexcept {
  reserve_streams();
  catch_signals();
  try {
    if (!keeps_any_name()) {
      say(Level::warning,
          "this Windows garbles arguments and paths that are not ASCII; put such text in a file, "
          "or update to Windows 10 version 1903");
    }
    body({argv, static_cast<std::size_t>(argc)});
    return 0;
  } catch (const NothingLeftToDo&) {
    return interrupted() ? exit_status(ErrorCode::cancelled) : 0;
  } catch (const Failure& failure) {
    return report(failure.code(), failure.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorCode::out_of_memory, "the system ran out of memory; try a smaller input");
  } catch (const std::exception& exception) {
    return report(ErrorCode::internal, exception.what());
  }
}

}  // namespace cli
