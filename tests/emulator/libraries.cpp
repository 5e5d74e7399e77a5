// Takes the place of lib/base/shared_library.cpp.
#include "emulator/libraries.hpp"

#include "base/shared_library.hpp"
#include "emulator/state.hpp"

namespace gpt2 {
namespace {

struct Library {
  const emulator::StandIn* owner;
  std::string name;
  std::vector<emulator::Symbol> symbols;
};

/// Latest first. None is ever erased, as no library is ever closed.
std::list<Library>& libraries() {
  static auto* const all = new std::list<Library>;
  return *all;
}

Library* find_library(std::string_view path) {
  const emulator::Access state;
  ++state->calls;
  const std::string_view file = path.substr(path.rfind('/') + 1);
  for (Library& library : libraries()) {
    if (library.owner != nullptr && file.starts_with(library.name)) return &library;
  }
  return nullptr;
}

}  // namespace

emulator::StandIn::StandIn(std::string_view name, std::initializer_list<Symbol> symbols) {
  const Access lock;
  libraries().push_front({this, std::string(name), symbols});
}

emulator::StandIn::~StandIn() {
  const Access lock;
  for (Library& library : libraries()) {
    if (library.owner == this) library.owner = nullptr;
  }
}

std::optional<SharedLibrary> SharedLibrary::open(const std::string& name, std::string* why) {
  if (Library* library = find_library(name)) return SharedLibrary(library);
  if (why != nullptr) *why = name + ": cannot open shared object file: No such file or directory";
  return {};
}

void* SharedLibrary::address_of(const char* name) const noexcept {
  for (const emulator::Symbol& symbol : static_cast<const Library*>(handle_)->symbols) {
    if (symbol.name == name) return symbol.address;
  }
  return nullptr;
}

std::string SharedLibrary::path() const {
  return "/emulated/" + static_cast<const Library*>(handle_)->name;
}

}  // namespace gpt2
