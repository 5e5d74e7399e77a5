// What tests need of the system. posix/ and windows/ define it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace gpt2::test {

void set_variable(const char* name, const char* value);

/// False only where the system has none to give: Windows keeps symbolic links for administrators
/// and developers, and has no pipes among its files.
bool make_link(const std::filesystem::path& target, const std::filesystem::path& link);
bool make_pipe(const std::filesystem::path& path);

/// The C library's heap, below operator new. Null if it refuses.
void* allocate_block(std::size_t size, std::size_t alignment) noexcept;
std::int64_t size_of_block(void* block) noexcept;
void free_block(void* block) noexcept;

}  // namespace gpt2::test
