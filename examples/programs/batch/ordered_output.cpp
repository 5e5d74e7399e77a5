#include "batch/ordered_output.hpp"

#include "terminal/console.hpp"

namespace cli {

void OrderedOutput::append(Place place, std::string_view text) {
  if (place == current_ || !in_order_) {
    write_output(text);
  } else {
    held_[place].text += text;
    held_bytes_ += text.size();
  }
}

void OrderedOutput::finish(Place place, int samples) {
  const bool last_sample = place.sample + 1 == samples;
  held_[place].next = last_sample ? Place{place.job + 1, 0} : Place{place.job, place.sample + 1};

  while (auto first = held_.extract(current_)) {
    const Held& result = first.mapped();
    held_bytes_ -= result.text.size();
    write_output(result.text);
    if (!result.next) break;
    current_ = *result.next;
  }
}

std::optional<OrderedOutput::Place> OrderedOutput::last_held() const {
  std::optional<Place> last;
  for (const auto& [place, result] : held_) {
    if (result.next) last = place;
  }
  return last;
}

bool OrderedOutput::crowded(std::size_t coming_bytes) const {
  constexpr std::size_t most_results = 4096;
  constexpr std::size_t most_bytes = std::size_t{2} << 20U;
  return held_.size() >= most_results || held_bytes_ + coming_bytes >= most_bytes;
}

}  // namespace cli
