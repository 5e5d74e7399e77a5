// Readers see bytes at offsets, never a path, so that a model can come from anywhere.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace gpt2 {

class Source {
 public:
  virtual ~Source() = default;

  /// What a message should call it.
  virtual const std::string& name() const = 0;
  virtual std::uint64_t size() const = 0;
  /// Fills `into`, or fails as `bad_model`.
  virtual void read(std::uint64_t offset, std::span<std::byte> into) const = 0;
  /// Whether going back may be costly, as in a compressed archive.
  virtual bool prefers_order() const { return false; }
};

/// Named sources that belong together: a model's files.
class Folder {
 public:
  virtual ~Folder() = default;

  virtual const std::string& name() const = 0;
  /// Null if there is no such file. Fails if there is one that cannot be opened.
  virtual std::unique_ptr<Source> find(std::string_view file) const = 0;

  /// Calls `visit` with the name of each file and folder in it, in any order. A folder that cannot
  /// be listed calls nothing.
  virtual void list(const std::function<void(std::string_view)>& /*visit*/) const {}
  /// The folder at a relative path such as "../models". Null if there is none.
  virtual std::shared_ptr<const Folder> relative(std::string_view /*path*/) const { return {}; }
};

/// What the user pointed at.
struct Location {
  std::shared_ptr<const Folder> folder;
  std::string file = {};  ///< A file in it, or the start of some files' names. Empty for none.
};

}  // namespace gpt2
