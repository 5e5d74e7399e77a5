#include "doctor/visibility.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace gpt2::cuda {
namespace {

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

/// Like the driver, this ignores what follows the digits.
std::optional<int> leading_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  int number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

bool starts_alike(std::string_view uuid, std::string_view start) {
  // This bit is all that tells a letter's cases apart, and digits and dashes have it already.
  const auto same = [](char a, char b) { return (a | 0x20) == (b | 0x20); };
  return start.size() <= uuid.size() && std::equal(start.begin(), start.end(), uuid.begin(), same);
}

std::vector<std::string> split(const std::string& list) {
  std::vector<std::string> words;
  for (std::size_t start = 0; start < list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    std::string word = list.substr(start, end - start);
    word.erase(0, word.find_first_not_of(" \t"));
    word.erase(word.find_last_not_of(" \t\r\n") + 1);
    words.push_back(std::move(word));
    start = end + 1;
  }
  return words;
}

}  // namespace

Visibility::Visibility(const NvmlReport& nvml) : mask_(variable("CUDA_VISIBLE_DEVICES")) {
  const std::vector<GpuReport>& known = nvml.gpus;
  // Where some cards are denied to us, CUDA's numbers skip them and nvidia-smi's do not.
  in_bus_order_ = variable("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" && !known.empty() &&
                  known.back().smi_index == static_cast<int>(known.size()) - 1;

  for (const std::string& word : split(mask_.value_or(""))) {
    const Entry entry{.number = leading_number(word),
                      .uuid_start = word.starts_with("GPU-") ? word : ""};
    // The usual ways to hide every card on purpose. The second is Slurm's.
    if (entry.number.value_or(0) < 0 || word == "NoDevFiles") break;

    bool valid = word.starts_with("MIG-");
    if (entry.number) {
      const auto repeats = [&](const Entry& earlier) { return earlier.number == entry.number; };
      valid = (known.empty() || *entry.number < static_cast<int>(known.size())) &&
              std::none_of(entries_.begin(), entries_.end(), repeats);
    } else if (!entry.uuid_start.empty()) {
      const auto named = [&](const GpuReport& gpu) { return starts_alike(gpu.uuid, word); };
      valid = known.empty() || std::count_if(known.begin(), known.end(), named) == 1;
    }
    if (!valid) {
      mistyped_ = word;
      break;
    }
    entries_.push_back(entry);
  }
  names_known_cards_ =
      !known.empty() && !entries_.empty() && !mistyped_ && mask_->find("MIG-") == std::string::npos;
}

Verdict Visibility::why_hidden() const {
  return mistyped_ ? cause::cards_mistyped(*mask_, *mistyped_) : cause::cards_hidden(*mask_);
}

bool Visibility::contradicts(const Entry& entry, const GpuReport& gpu) const {
  // A MIG instance is reached by its card's name, but has a UUID of its own.
  if (gpu.name.find("MIG") != std::string::npos) return false;
  if (entry.number) return in_bus_order_ && gpu.smi_index && gpu.smi_index != entry.number;
  return !starts_alike(gpu.uuid, entry.uuid_start);
}

Verdict Visibility::check(std::span<const GpuReport> visible) const {
  if (!mask_) return {};
  // Fewer cards than entries prove nothing, since one may have failed, unless there is none at all.
  bool changed = visible.size() > entries_.size() || (visible.empty() && names_known_cards_);
  for (std::size_t i = 0; i < visible.size() && !changed; ++i) {
    changed = contradicts(entries_[i], visible[i]);
  }
  return changed ? cause::visibility_changed(*mask_, static_cast<int>(visible.size())) : Verdict{};
}

}  // namespace gpt2::cuda
