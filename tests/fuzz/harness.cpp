#include "fuzz/harness.hpp"

#include <sanitizer/allocator_interface.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/failure.hpp"
#include "formats/checkpoint.hpp"
#include "formats/files/cursor.hpp"

namespace gpt2::fuzz {
namespace {

thread_local std::int64_t heap_bytes = 0;
thread_local std::int64_t peak_bytes = 0;

void count_allocation(const volatile void* /*block*/, std::size_t bytes) {
  heap_bytes += static_cast<std::int64_t>(bytes);
  peak_bytes = std::max(peak_bytes, heap_bytes);
}

void count_release(const volatile void* block) {
  if (__sanitizer_get_ownership(block) == 0) return;
  heap_bytes -= static_cast<std::int64_t>(__sanitizer_get_allocated_size(block));
}

[[noreturn]] void report(const std::string& fault) {
  std::fprintf(stderr, "fault: %s\n", fault.c_str());
  std::abort();
}

/// Set while tensors are read: a reader has promised that they lie within their source.
bool reads_must_fit = false;

class Bytes final : public Source {
 public:
  explicit Bytes(const Files::value_type& file) : file_(file) {}

  const std::string& name() const override { return file_.first; }
  std::uint64_t size() const override { return file_.second.size(); }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    if (reads_must_fit && (offset > size() || into.size() > size() - offset)) {
      report("a tensor lies outside " + name());
    }
    require_bytes(*this, offset, into.size());
    file_.second.copy(reinterpret_cast<char*>(into.data()), into.size(), offset);
  }

 private:
  const Files::value_type& file_;
};

class FilesInMemory final : public Folder {
 public:
  explicit FilesInMemory(Files files) : files_(std::move(files)) {}

  const std::string& name() const override { return name_; }
  std::unique_ptr<Source> find(std::string_view file) const override {
    const auto found = files_.find(file);
    return found != files_.end() ? std::make_unique<Bytes>(*found) : nullptr;
  }
  void list(const std::function<void(std::string_view)>& visit) const override {
    for (const auto& file : files_) visit(file.first);
  }

 private:
  std::string name_ = "input";
  Files files_;
};

void read_ends(const formats::Tensor& tensor) {
  const auto is_plausible = [](std::int64_t side) { return side > 0 && side <= model::max_count; };
  if (!is_float(tensor.type) || tensor.shape.size() > 2) return;
  if (!std::ranges::all_of(tensor.shape, is_plausible)) return;

  const std::uint64_t count = tensor.bytes() / formats::bytes_of(tensor.type);
  std::array<float, 16> buffer{};
  const auto values = std::span(buffer).first(std::min<std::uint64_t>(buffer.size(), count));
  reads_must_fit = true;
  tensor.read(0, values);
  tensor.read(count - values.size(), values);
  if (tensor.is_column_major()) tensor.read_as_stored(count - values.size(), values);
  reads_must_fit = false;
}

}  // namespace

Files unpack(std::string_view input) {
  constexpr std::string_view separator = "\n--file ";
  Files files;
  for (std::size_t at = input.find(separator); at != std::string_view::npos;) {
    const std::size_t start = at + separator.size();
    at = input.find(separator, start);
    const std::string_view file = input.substr(start, at - start);
    const std::size_t end_of_name = file.find('\n');
    if (end_of_name > 255) continue;
    files.emplace(file.substr(0, end_of_name), file.substr(end_of_name + 1));
  }
  return files;
}

std::shared_ptr<const Folder> folder_of(Files files) {
  return std::make_shared<FilesInMemory>(std::move(files));
}

void within_its_bound(const std::function<std::uint64_t()>& work) {
  heap_bytes = peak_bytes = 0;
  try {
    const std::uint64_t bound = work();
    if (static_cast<std::uint64_t>(peak_bytes) <= bound) return;
    report(fmt::format("the heap reached {} bytes, with a bound of {}", peak_bytes, bound));
  } catch (const Failure& failure) {
    const ErrorCode code = failure.error().code;
    if (code != ErrorCode::bad_model && code != ErrorCode::no_base &&
        code != ErrorCode::no_vocabulary)
      report(failure.what());
  }
}

void open_model(const Location& location) {
  bool opened = false;
  within_its_bound([&] {
    const formats::StateDict state_dict = formats::open_state_dict(location);
    opened = true;
    std::ranges::for_each(state_dict.tensors, read_ends);
    state_dict.verify([](double /*done*/) {});
    return state_dict.memory_bytes();
  });
  if (!opened) return;
  within_its_bound([&] {
    const formats::Checkpoint checkpoint(location, {});
    checkpoint.read_checked(
        [](double /*done*/) {},
        [&](const auto& /*progress*/) {
          const model::Weights& weights = checkpoint.weights;
          for (const model::Weight& weight :
               {weights.tokens.weight, weights.head.weight, weights.positions,
                weights.layers[0].c_attn.matrix.weight, weights.layers[0].c_attn.bias}) {
            float last = 0;
            if (weight.source)
              weight.read(weight.rows - 1, weight.columns - 1, {&last, 1}, Precision::f32);
          }
        });
    return checkpoint.memory_bytes();
  });
}

}  // namespace gpt2::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  __sanitizer_install_malloc_and_free_hooks(gpt2::fuzz::count_allocation,
                                            gpt2::fuzz::count_release);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  gpt2::fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
