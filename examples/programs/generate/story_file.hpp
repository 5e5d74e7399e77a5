#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace cli {

/// Where a story is kept. The file always holds a whole version of it.
class StoryFile {
 public:
  /// Reads the file, if it exists. Without a path, the first save takes a name that is free.
  explicit StoryFile(const std::optional<std::string>& path);

  /// Does nothing if the file has this text already.
  void save(const std::string& text);
  /// Goes on in a new file. Refuses to replace another, or one that was edited meanwhile.
  void save_as(const std::filesystem::path& path, const std::string& text);
  /// Goes on in a new file of the working folder.
  void save_anywhere(const std::string& text);

  /// What the file holds.
  const std::string& text() const { return text_; }
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::string text_;
  std::string bytes_;  ///< As last read or written.
};

}  // namespace cli
