#include "generate/story_file.hpp"

#include <unistd.h>

#include "common/failure.hpp"
#include "common/output_file.hpp"
#include "common/text_file.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

fs::path free_name() {
  for (int number = 1;; ++number) {
    fs::path path = concat("story-", number, ".txt");
    if (!fs::exists(fs::symlink_status(path))) return path;
  }
}

/// Written beside the file and then renamed, so that a full disk leaves the old version.
void replace_file(const fs::path& path, const std::string& text) {
  const fs::path target = fs::weakly_canonical(path);  // A link stays a link.
  const fs::path draft = concat(target.string(), '.', getpid(), ".part");
  try {
    OutputFile file(draft, OutputFile::Mode::replace);
    if (fs::exists(target)) fs::permissions(draft, fs::status(target).permissions());
    file.write(text + '\n');
    file.sync();
    fs::rename(draft, target);
  } catch (const std::runtime_error&) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
}

}  // namespace

StoryFile::StoryFile(const std::optional<std::string>& path) : path_(path.value_or("")) {
  if (path_ == "-" || (fs::exists(path_) && !fs::is_regular_file(path_))) {
    fail(ErrorCode::invalid_input, "--story must name an ordinary file, which ", *path, " is not");
  }
  if (fs::exists(path_)) text_ = read_text(path_.string());
}

void StoryFile::save(const std::string& text) {
  if (text != text_) save_as(path_.empty() ? free_name() : path_, text);
}

void StoryFile::save_as(const fs::path& path, const std::string& text) {
  if (path != path_ && fs::exists(path)) {
    fail(ErrorCode::invalid_input, path.string(), " exists already");
  }
  replace_file(path, text);
  path_ = path;
  text_ = text;
}

}  // namespace cli
