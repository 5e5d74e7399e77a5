#include "formats/encodings/pickle.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/units.hpp"

namespace gpt2::pickle {
namespace {

/// The opcodes that Python writes from protocol 2 on, named as in pickletools.
enum class Code : std::uint8_t {
  // clang-format off
  mark = '(', empty_tuple = ')', stop = '.', pop = '0', pop_mark = '1', binbytes = 'B',
  short_binbytes = 'C', binfloat = 'G', binint = 'J', binint1 = 'K', binint2 = 'M', none = 'N',
  binpersid = 'Q', reduce = 'R', binstring = 'T', short_binstring = 'U', binunicode = 'X',
  empty_list = ']', append = 'a', build = 'b', global = 'c', appends = 'e', binget = 'h',
  long_binget = 'j', binput = 'q', long_binput = 'r', setitem = 's', tuple = 't', setitems = 'u',
  empty_dict = '}', proto = 0x80, newobj, tuple1 = 0x85, tuple2, tuple3, newtrue, newfalse, long1,
  long4, short_binunicode, binunicode8, binbytes8, empty_set, additems, frozenset, newobj_ex,
  stack_global, memoize, frame, bytearray8,
  // clang-format on
};

/// What an allocator may add to a block.
constexpr std::uint64_t block_bytes = 32;
/// A vector that doubles holds its old room beside the new.
constexpr std::uint64_t reference_bytes = 3 * sizeof(void*);

const Object& absent() {
  static const Object object;
  return object;
}

}  // namespace

const Object& Object::at(std::size_t index) const {
  return index < items.size() ? *items[index] : absent();
}

const Object& Object::find(std::string_view key) const {
  for (std::size_t i = 0; kind == Kind::dictionary && i < items.size(); i += 2) {
    if (at(i).kind == Kind::text && at(i).text == key) return at(i + 1);
  }
  return absent();
}

const Object& Object::fields() const {
  if (kind != Kind::call || items.size() < 3) return *this;
  // The state of a class with slots is a pair, whose second item has them.
  const Object& state = *items.back();
  return state.kind == Kind::sequence ? state.at(1) : state;
}

class Pickle::Machine {
 public:
  Machine(Pickle& pickle, Cursor& cursor) : pickle_(pickle), cursor_(cursor) {}

  const Object* run() {
    // The deque's first block, and the text being read.
    charge(8 << 10);
    for (Code code{}; (code = Code{cursor_.byte()}) != Code::stop;) step(code);
    return pop();
  }

 private:
  void step(Code code) {
    using enum Code;
    // clang-format off
    switch (code) {
      case proto: return cursor_.skip(1);
      case frame: return cursor_.skip(8);

      case none: return make({Kind::none});
      case binfloat: return make_real();
      case newtrue: return make({Kind::integer, 1});
      case newfalse: return make({Kind::integer, 0});
      case binint1: return make({Kind::integer, cursor_.byte()});
      case binint2: return make({Kind::integer, std::int64_t(cursor_.number(2))});
      case binint: return make_signed(4);
      case long1: return make_signed(cursor_.number(1));
      case long4: return make_signed(cursor_.number(4));
      case short_binunicode: case short_binstring: case short_binbytes: return make_text(1);
      case binunicode: case binstring: case binbytes: return make_text(4);
      case binunicode8: case binbytes8: case bytearray8: return make_text(8);

      case mark: return set_mark();
      case empty_dict: return make({Kind::dictionary});
      case empty_tuple: case empty_list: case empty_set: return make({Kind::sequence});
      case tuple1: return wrap(Kind::sequence, 1);
      case tuple2: return wrap(Kind::sequence, 2);
      case tuple3: return wrap(Kind::sequence, 3);
      case tuple: case frozenset: return wrap(Kind::sequence, take_mark());
      case append: return extend(1);
      case setitem: return extend(2);
      case appends: case setitems: case additems: return extend(take_mark());
      case build: return keep_state();
      case Code::pop: return drop(1);
      case pop_mark: return drop(take_mark());

      case global: return read_global();
      case stack_global: return take_global();
      case reduce: case newobj: return record_call(2);
      case newobj_ex: return record_call(3);
      case binpersid: return wrap(Kind::persistent, 1);

      case memoize: return remember(memo_.size());
      case binput: return remember(cursor_.number(1));
      case long_binput: return remember(cursor_.number(4));
      case binget: return recall(cursor_.number(1));
      case long_binget: return recall(cursor_.number(4));
      default: damaged("has an unknown instruction");
    }
    // clang-format on
  }

  void make(Object object) {
    charge(sizeof(Object) + object.text.capacity() + 2 * block_bytes);
    push(&pickle_.objects_.emplace_back(std::move(object)));
  }

  void make_skipped(std::uint64_t bytes) {
    cursor_.skip(bytes);
    make({});
  }

  /// The one value that a pickle has in big-endian order.
  void make_real() {
    std::uint64_t bits = 0;
    for (int i = 0; i < 8; ++i) bits = bits << 8U | cursor_.byte();
    make({Kind::real, static_cast<std::int64_t>(bits)});
  }

  /// Only an instance keeps its state. A state dict's is just torch's version numbers.
  void keep_state() {
    require(2);
    stack_.end()[-2]->kind == Kind::call ? extend(1) : drop(1);
  }

  void make_signed(std::uint64_t bytes) {
    if (bytes > 8) return make_skipped(bytes);
    const std::uint64_t sign = bytes == 0 ? 0 : std::uint64_t{1} << (8 * bytes - 1);
    make({Kind::integer, static_cast<std::int64_t>((cursor_.number(bytes) ^ sign) - sign)});
  }

  void make_text(std::size_t length_bytes) {
    const std::uint64_t bytes = cursor_.number(length_bytes);
    if (bytes > max_text_bytes) return make_skipped(bytes);
    make({.kind = Kind::text, .text = cursor_.text(bytes)});
  }

  std::string line() {
    std::string text;
    for (char letter = 0; (letter = static_cast<char>(cursor_.byte())) != '\n'; text += letter) {
      if (text.size() == max_text_bytes) damaged("has a name without an end");
    }
    return text;
  }

  void read_global() {
    const std::string module = line();
    make({.kind = Kind::global, .text = module + '.' + line()});
  }

  void take_global() {
    const Object* name = pop();
    make({.kind = Kind::global,
          .text =
              pop()->text.substr(0, max_text_bytes) + '.' + name->text.substr(0, max_text_bytes)});
  }

  void record_call(std::size_t count) {
    wrap(Kind::call, count);
    // A state dict is an OrderedDict, whose entries come after the call.
    if (top()->at(0).text == "collections.OrderedDict") *top() = {Kind::dictionary};
  }

  /// Replaces the top `count` objects with one that holds them.
  void wrap(Kind kind, std::size_t count) {
    require(count);
    make({kind});
    std::rotate(stack_.end() - 1 - std::ptrdiff_t(count), stack_.end() - 1, stack_.end());
    extend(count);
  }

  /// Moves the top `count` objects into the one below them.
  void extend(std::size_t count) {
    require(count + 1);
    charge(count * reference_bytes);
    const auto first = stack_.end() - std::ptrdiff_t(count);
    std::vector<const Object*>& items = first[-1]->items;
    items.insert(items.end(), first, stack_.end());
    drop(count);
  }

  void remember(std::uint64_t slot) {
    if (slot >= memo_.size()) {
      charge((slot + 1 - memo_.size()) * reference_bytes);
      memo_.resize(slot + 1);
    }
    memo_[slot] = top();
  }

  void recall(std::uint64_t slot) {
    if (slot >= memo_.size() || memo_[slot] == nullptr) damaged("refers to nothing");
    push(memo_[slot]);
  }

  void set_mark() { grow(marks_, stack_.size()); }

  /// The number of objects above the last mark.
  std::size_t take_mark() {
    if (marks_.empty()) damaged("ends a list that it never began");
    const std::size_t below = marks_.back();
    marks_.pop_back();
    require(below);
    return stack_.size() - below;
  }

  void push(Object* object) { grow(stack_, object); }

  Object* top() const {
    require(1);
    return stack_.back();
  }

  Object* pop() {
    Object* object = top();
    stack_.pop_back();
    return object;
  }

  void drop(std::size_t count) {
    require(count);
    stack_.resize(stack_.size() - count);
  }

  void require(std::size_t count) const {
    if (stack_.size() < count) damaged("lacks an operand");
  }

  template <class Item>
  void grow(std::vector<Item>& stack, Item item) {
    if (stack.size() == stack.capacity()) charge((stack.size() + 1) * reference_bytes);
    stack.push_back(item);
  }

  /// Call it before the allocation, so that the limit is never passed.
  void charge(std::uint64_t bytes) {
    pickle_.memory_bytes_ += bytes;
    if (pickle_.memory_bytes_ <= max_memory_bytes) return;
    fail(ErrorCode::bad_model,
         "{} holds more Python objects than fit the limit of {}; save the model's state_dict alone",
         cursor_.source().name(), format_bytes(max_memory_bytes));
  }

  [[noreturn]] void damaged(std::string_view fault) const {
    fail_damaged(cursor_.source(),
                 fmt::format("its pickle {} before byte {}", fault, cursor_.offset()));
  }

  Pickle& pickle_;
  Cursor& cursor_;
  std::vector<Object*> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Object*> memo_;
};

Pickle::Pickle(Cursor& cursor) { root_ = Machine(*this, cursor).run(); }

}  // namespace gpt2::pickle
