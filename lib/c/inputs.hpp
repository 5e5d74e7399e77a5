// What a C caller gives, checked and copied into the C++ API's types.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/failure.hpp"
#include "gpt2/gpt2.h"
#include "gpt2/options.hpp"
#include "gpt2/request.hpp"

namespace gpt2::c {

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorCode::invalid_input, "{} must not be NULL", name);
  return pointer;
}

template <class T>
std::span<T> array_of(T* items, std::size_t count, std::string_view name) {
  if (items == nullptr && count != 0) {
    fail(ErrorCode::invalid_input, "{} is NULL, but its length is given as {}", name, count);
  }
  return {items, count};
}

std::filesystem::path path_of(std::string_view utf8);
std::vector<ModelFile> files_of(std::span<const gpt2_file> files);
Options options_of(const gpt2_options* given);
Request request_of(const gpt2_request* given);
ScoreRequest request_of(const gpt2_score_request* given);

/// Each writes `size` bytes, which may be fewer or more than our own struct has.
void initialise(gpt2_options* options, std::size_t size) noexcept;
void initialise(gpt2_request* request, std::size_t size) noexcept;
void initialise(gpt2_score_request* request, std::size_t size) noexcept;

}  // namespace gpt2::c
