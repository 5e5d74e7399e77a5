#include "formats/files/impostor.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace gpt2 {

void refuse_impostor(const Source& source) {
  if (source.size() == 0) {
    fail(ErrorCode::bad_model, "{} is empty; download or copy it again", source.name());
  }
  std::string start(std::min<std::uint64_t>(source.size(), 128), '\0');
  source.read(0, std::as_writable_bytes(std::span(start)));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  for (char& letter : start) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }

  if (start.starts_with("version https://git-lfs")) {
    fail(ErrorCode::bad_model,
         "{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository",
         source.name());
  }
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    fail(ErrorCode::bad_model,
         "{} is a web page, not the file itself; download it again from the raw file's link",
         source.name());
  }
}

}  // namespace gpt2
