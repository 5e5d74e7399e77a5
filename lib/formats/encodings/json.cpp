#include "formats/encodings/json.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/failure.hpp"
#include "formats/files/files.hpp"

namespace gpt2::json {
namespace {

/// Feeds the parser from a small buffer.
class Input {
 public:
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    char operator*() const { return input->buffer_[input->next_]; }
    Iterator& operator++() {
      input->advance();
      return *this;
    }
    bool operator==(const Iterator& /*end*/) const { return !input->has_more(); }

    Input* input;
  };

  Input(const Source& source, std::uint64_t offset, std::uint64_t size)
      : source_(source), offset_(offset), end_(offset + size) {}

  void saw_value() { refills_without_value_ = controls_without_value_ = 0; }

 private:
  // The parser keeps every byte from the start of the last string or number on. On an error it
  // makes several copies of them, with 8 bytes for each control character. Hence these limits.
  static constexpr std::size_t buffer_bytes = 4096;
  static constexpr std::size_t max_refills = max_string_bytes / buffer_bytes + 1;
  static constexpr std::size_t max_controls = 1024;

  bool has_more() { return next_ < buffer_.size() || refill(); }

  void advance() {
    const bool is_control = static_cast<unsigned char>(buffer_[next_++]) < ' ';
    if (!is_control || ++controls_without_value_ <= max_controls) return;
    fail(ErrorCode::bad_model, "{} holds more line breaks and tabs in a row than the limit of {}",
         source_.name(), max_controls);
  }

  bool refill() {
    if (++refills_without_value_ > max_refills) {
      fail(ErrorCode::bad_model, "{} holds a value longer than the limit of {} bytes",
           source_.name(), max_string_bytes);
    }
    buffer_.resize(std::min<std::uint64_t>(buffer_bytes, end_ - offset_));
    source_.read(offset_, std::as_writable_bytes(std::span(buffer_)));
    offset_ += buffer_.size();
    next_ = 0;
    return !buffer_.empty();
  }

  const Source& source_;
  std::uint64_t offset_;
  std::uint64_t end_;
  std::vector<char> buffer_;
  std::size_t next_ = 0;
  std::size_t refills_without_value_ = 0;
  std::size_t controls_without_value_ = 0;
};

class Walker final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Walker(const Source& source, Input& input, const Visitor& visit)
      : source_(source), input_(input), visit_(visit) {}

  bool null() override { return scalar(nullptr); }
  bool boolean(bool value) override { return scalar(value); }
  bool number_integer(std::int64_t value) override { return counted(value); }
  bool number_unsigned(std::uint64_t value) override {
    if (value > std::numeric_limits<std::int64_t>::max()) return counted(double(value));
    return counted(std::int64_t(value));
  }
  bool number_float(double value, const std::string& /*text*/) override { return counted(value); }
  bool string(std::string& value) override { return counted(std::string_view(value)); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_array() override { return leave(); }

  bool key(std::string& name) override {
    input_.saw_value();
    path_.back().key = name;
    std::size_t held_bytes = 0;
    for (const Step& step : path_) held_bytes += step.key.capacity();
    if (held_bytes > 2 * max_string_bytes) {
      fail(ErrorCode::bad_model, "{} holds names longer than the limit of {} bytes", source_.name(),
           max_string_bytes);
    }
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::detail::exception& /*error*/) override {
    refuse_impostor(source_);
    fail(ErrorCode::bad_model,
         "{} is damaged or cut off: its JSON is invalid at byte {}; download or copy it again",
         source_.name(), position);
  }

 private:
  bool counted(const Value& value) {
    input_.saw_value();
    return scalar(value);
  }

  bool scalar(const Value& value) {
    visit_(path_, value);
    return advance();
  }

  bool enter() {
    if (path_.size() == max_depth) {
      fail(ErrorCode::bad_model, "{} nests deeper than the limit of {} levels", source_.name(),
           max_depth);
    }
    path_.emplace_back();
    return true;
  }

  bool leave() {
    path_.pop_back();
    return advance();
  }

  bool advance() {
    if (!path_.empty()) ++path_.back().index;
    return true;
  }

  const Source& source_;
  Input& input_;
  const Visitor& visit_;
  std::vector<Step> path_;
};

}  // namespace

void walk(const Source& source, const Visitor& visit) { walk(source, 0, source.size(), visit); }

void walk(const Source& source, std::uint64_t offset, std::uint64_t size, const Visitor& visit) {
  Input input(source, offset, size);
  Walker walker(source, input, visit);
  nlohmann::json::sax_parse(Input::Iterator{&input}, Input::Iterator{&input}, &walker);
}

std::string describe(const Value& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return fmt::format("\"{}\"", text->substr(0, 80));
  }
  // fmt::to_string would compile its own copy of the code that prints a float.
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return fmt::format("{}", *integer);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  return "null";
}

}  // namespace gpt2::json
