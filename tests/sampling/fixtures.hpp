// Reads what make_controls_fixtures.py recorded.
#pragma once

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace gpt2::test {

inline std::istringstream fixture(const std::string& name) {
  return std::istringstream(read_file(GPT2_SOURCE_DIR "/tests/sampling/fixtures/" + name));
}

/// The numbers on the next line. None at the end.
inline std::vector<float> read_numbers(std::istream& stream) {
  std::string line;
  std::getline(stream, line);
  std::istringstream numbers(line);
  return {std::istream_iterator<float>(numbers), {}};
}

}  // namespace gpt2::test
