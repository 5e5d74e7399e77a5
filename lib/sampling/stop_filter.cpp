#include "sampling/stop_filter.hpp"

#include <algorithm>

namespace gpt2::sampling {
namespace {

/// The length of the longest end of `text` with which `stop` starts.
std::size_t overlap(std::string_view text, std::string_view stop) {
  std::size_t size = std::min(text.size(), stop.size());
  while (size > 0 && !text.ends_with(stop.substr(0, size))) --size;
  return size;
}

}  // namespace

StopFilter::Output StopFilter::push(std::string_view bytes, std::span<const std::string> stops,
                                    bool last, std::span<char> buffer) noexcept {
  std::copy_n(held_.begin(), held_size_, buffer.begin());
  std::size_t size = held_size_ + decoder_.push(bytes, buffer.subspan(held_size_));
  if (last) size += decoder_.flush(buffer.subspan(size));
  const std::string_view text(buffer.data(), size);

  std::size_t first_stop = std::string_view::npos;
  held_size_ = 0;
  for (const std::string& stop : stops) first_stop = std::min(first_stop, text.find(stop));
  if (first_stop != std::string_view::npos) return {text.substr(0, first_stop), true};
  if (last) return {text};

  for (const std::string& stop : stops) held_size_ = std::max(held_size_, overlap(text, stop));
  text.copy(held_.data(), held_size_, size - held_size_);
  return {text.substr(0, size - held_size_)};
}

}  // namespace gpt2::sampling
