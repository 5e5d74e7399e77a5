#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace cli {

/// Writes results in input order, whatever the order in which they are computed. The first
/// unfinished one is streamed, and the others are held until their turn.
class OrderedOutput {
 public:
  struct Place {
    std::size_t job = 0;  ///< Counts from 0, in input order.
    int sample = 0;
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
    auto operator<=>(const Place&) const = default;
  };

  /// Without `in_order`, all text is written at once, and only the count of results is kept.
  explicit OrderedOutput(bool in_order) : in_order_(in_order) {}

  void append(Place place, std::string_view text);
  /// `samples` is how many results this job has in all.
  void finish(Place place, int samples);

  /// Of the result being streamed.
  Place current() const { return current_; }
  /// Of the last finished result that is still held.
  std::optional<Place> last_held() const;
  /// True while so much is held that no more work should start. `coming_bytes` may yet be added.
  bool crowded(std::size_t coming_bytes) const;

 private:
  struct Held {
    std::string text;
    std::optional<Place> next;  ///< Set once the result is finished.
  };

  bool in_order_;
  Place current_;
  std::map<Place, Held> held_;
  std::size_t held_bytes_ = 0;
};

}  // namespace cli
