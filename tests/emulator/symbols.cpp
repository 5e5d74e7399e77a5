#include "emulator/symbols.hpp"

#include <cxxabi.h>
#include <link.h>

#include <cstdlib>
#include <fstream>
#include <string_view>

namespace gpt2::emulator {
namespace {

template <class Item>
std::vector<Item> read(std::ifstream& file, std::size_t offset, std::size_t bytes) {
  std::vector<Item> items(bytes / sizeof(Item));
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(bytes));
  return items;
}

std::uintptr_t load_address() {
  std::uintptr_t address = 0;
  const auto take_first = [](dl_phdr_info* module, std::size_t, void* result) {
    *static_cast<std::uintptr_t*>(result) = module->dlpi_addr;
    return 1;
  };
  dl_iterate_phdr(take_first, &address);
  return address;
}

template <class Visit>
void for_each_symbol(int type, Visit visit) {
  std::ifstream file("/proc/self/exe", std::ios::binary);
  const auto header = read<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr)).front();
  const auto sections = read<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const std::uintptr_t base = load_address();
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB) continue;
    const Elf64_Shdr& strings = sections[table.sh_link];
    const auto names = read<char>(file, strings.sh_offset, strings.sh_size);
    for (const Elf64_Sym& symbol : read<Elf64_Sym>(file, table.sh_offset, table.sh_size)) {
      if (ELF64_ST_TYPE(symbol.st_info) != type) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      auto* address = reinterpret_cast<std::byte*>(base + symbol.st_value);
      visit(std::string_view(&names[symbol.st_name]), std::span(address, symbol.st_size));
    }
  }
}

}  // namespace

std::vector<std::span<std::byte>> find_shared_variables() {
  std::vector<std::span<std::byte>> variables;
  for_each_symbol(STT_OBJECT, [&](std::string_view name, std::span<std::byte> bytes) {
    if (name.starts_with("_ZZ") && name.find("B11cuda_shared") != std::string_view::npos) {
      variables.push_back(bytes);
    }
  });
  return variables;
}

std::string function_at(const void* address) {
  std::string found = "an unnamed function";
  for_each_symbol(STT_FUNC, [&](std::string_view name, std::span<std::byte> code) {
    if (code.data() != address) return;
    char* plain = abi::__cxa_demangle(name.data(), nullptr, nullptr, nullptr);
    found = plain != nullptr ? plain : name;
    std::free(plain);
  });
  return found;
}

}  // namespace gpt2::emulator
