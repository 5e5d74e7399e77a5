#include "generate/story_file.hpp"

#include "files/output_file.hpp"
#include "files/text_file.hpp"
#include "system/disk.hpp"
#include "system/path.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

fs::path free_name() {
  for (int number = 1;; ++number) {
    fs::path path = fmt::format("story-{}.txt", number);
    if (!fs::exists(fs::symlink_status(path))) return path;
  }
}

}  // namespace

StoryFile::StoryFile(const std::optional<std::string>& path) : path_(path_of(path.value_or(""))) {
  if (path_ == "-" || (fs::exists(path_) && !fs::is_regular_file(path_))) {
    fail(ErrorCode::invalid_input, "--story must name an ordinary file, which {} is not", *path);
  }
  if (path_.empty() || !fs::exists(place_to_write(path_))) return;
  bytes_ = bytes_of(path_);
  text_ = read_text(path_.string());
}

void StoryFile::save(const std::string& text) {
  if (text != text_) save_as(path_.empty() ? free_name() : path_, text);
}

void StoryFile::save_anywhere(const std::string& text) { save_as(free_name(), text); }

void StoryFile::save_as(const fs::path& path, const std::string& text) {
  if (path != path_ && fs::exists(path)) {
    fail(ErrorCode::invalid_input, "{} exists already", path.string());
  }
  DraftFile file(path);
  file.write(text + '\n');
  if (fs::exists(path) && bytes_of(path) != bytes_) {
    fail(ErrorCode::invalid_input, "{} was changed by another program, and is left as it is",
         path.string());
  }
  file.finish();
  path_ = path;
  text_ = text;
  bytes_ = text + '\n';
}

}  // namespace cli
