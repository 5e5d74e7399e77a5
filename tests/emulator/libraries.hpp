// The libraries that SharedLibrary finds in an emulated program. It opens no real one.
#pragma once

#include <initializer_list>
#include <string_view>

namespace gpt2::emulator {

struct Symbol {
  template <class Function>
  Symbol(std::string_view symbol, Function* function)
      : name(symbol), address(reinterpret_cast<void*>(function)) {}

  std::string_view name;
  void* address;
};

/// While it lives, a file of this name, with any folder and any version after it, can be opened.
/// The latest of a name wins. Define one beside its functions, which begin with a Call or CardCall.
class StandIn {
 public:
  StandIn(std::string_view name, std::initializer_list<Symbol> symbols);
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;
  ~StandIn();
};

}  // namespace gpt2::emulator
