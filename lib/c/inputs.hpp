// What a C caller gives, checked and copied into the C++ API's types.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <vector>

#include "gpt2/gpt2.h"
#include "gpt2/options.hpp"
#include "gpt2/request.hpp"

namespace gpt2::c {

std::filesystem::path path_of(const char* utf8, std::string_view name = "path");
std::vector<ModelFile> files_of(const gpt2_file* files, std::size_t count);
Options options_of(const gpt2_options* given);

/// The caller's struct as our header declares it, whichever header it was compiled with.
gpt2_request completed(const gpt2_request* given);
gpt2_score_request completed(const gpt2_score_request* given);

Request request_of(const gpt2_request& from);
ScoreRequest request_of(const gpt2_score_request& from);

}  // namespace gpt2::c
