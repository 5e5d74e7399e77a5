// The scheduler without a model. The cache here holds tokens, so each row can check what it sees.
#include "engine/scheduler.hpp"

#include <map>
#include <random>

#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using engine::SequenceId;
using engine::Window;
using model::page_positions;
using model::Row;
using model::Want;

constexpr model::Capacity roomy = {
    .context = 1024, .sequences = 4, .rows = 96, .logit_rows = 4, .pages = 256};

std::vector<Token> in_view(std::vector<Token> text, Window window) {
  const auto dropped = window.dropped(std::ssize(text));
  if (dropped > 0) text.erase(text.begin() + window.keep, text.begin() + window.keep + dropped);
  return text;
}

class Bench {
 public:
  struct Writer {
    std::vector<Token> text;
    int tokens_left;
    int keep;
    int name;
  };

  explicit Bench(const model::Capacity& capacity)
      : arena_(MiB(1)),
        scheduler(capacity, {.prefill_rows_beside_decode = 12}, arena_),
        capacity_(capacity),
        cache_(capacity.pages * page_positions) {}

  SequenceId add(std::vector<Token> prompt, int tokens, int keep = 0, int priority = 0) {
    const SequenceId id = scheduler.add({.tokens = in_view(prompt, {capacity_.context, keep}),
                                         .growth = tokens - 1,
                                         .keep = keep,
                                         .priority = priority},
                                        {added_, 0});
    writers[id] = {std::move(prompt), tokens, keep, added_++};
    return id;
  }

  void remove(SequenceId id) {
    scheduler.remove(id);
    writers.erase(id);
  }

  /// Returns the number of rows.
  int run_batch(const std::function<void()>& meanwhile = [] {}) {
    if (drafts) propose_drafts();
    const std::span<const Row> rows = scheduler.plan();
    REQUIRE(std::ranges::count(rows, Want::logits, &Row::want) <= capacity_.logit_rows);
    meanwhile();
    for (const Row& row : rows) cell(row, row.position) = row.token;
    scheduler.complete();
    for (int i = 0; i < std::ssize(rows); ++i) {
      if (rows[i].want == Want::logits && writers.contains(scheduler.owner(i)) &&
          scheduler.is_last(i))
        write(scheduler.owner(i), rows[i]);
    }
    return static_cast<int>(rows.size());
  }

  int run_all() {
    int total = 0;
    for (int rows = run_batch(); rows > 0; rows = run_batch()) total += rows;
    return total;
  }

 private:
  /// Most tokens are 0, so most of these hold.
  void propose_drafts() {
    int spare = scheduler.spare_rows();
    for (const auto& [id, writer] : writers) {
      const std::span<Token> drafted = scheduler.room_for_drafts(id, std::clamp(spare, 0, 5))
                                           .subspan(scheduler.tokens_in_view(id).size());
      std::ranges::fill(drafted, 0);
      scheduler.propose(id, int(drafted.size()));
      spare -= int(drafted.size());
    }
  }

  Token& cell(const Row& row, int position) {
    return cache_.at(row.pages[position / page_positions] * page_positions +
                     position % page_positions);
  }

  void write(SequenceId id, const Row& row) {
    Writer& writer = writers.at(id);
    std::vector<Token> seen;
    for (int position = 0; position <= row.position; ++position)
      seen.push_back(cell(row, position));
    if (seen != in_view(writer.text, {capacity_.context, writer.keep}))
      FAIL("a row saw another text");
    if (--writer.tokens_left == 0) {
      finished.push_back(writer.name);
      return remove(id);
    }
    writer.text.push_back(Token(writer.text.size() % 7 == 0 ? writer.name % 2 : 0));
    scheduler.append(id, writer.text.back());
  }

  Arena arena_;

 public:
  engine::Scheduler scheduler;
  std::map<SequenceId, Writer> writers;
  std::vector<int> finished;
  bool drafts = false;

 private:
  model::Capacity capacity_;
  std::vector<Token> cache_;
  int added_ = 0;
};

TEST_CASE("a window keeps its start, and moves by half of the rest") {
  const Window window{.context = 1024, .keep = 24};
  CHECK(window.dropped(1024) == 0);
  CHECK(window.dropped(1025) == 500);
  CHECK(window.dropped(1524) == 500);
  CHECK(window.dropped(1525) == 1000);
  CHECK(Window{.context = 8, .keep = 7}.dropped(20) == 12);
}

TEST_CASE("under random arrivals and removals each row sees its own text, and no page is lost") {
  const unsigned seed = GENERATE(range(0U, 30U));
  std::mt19937 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const int context = 1 + below(100);
  const int sequences = 1 + below(6);
  const int logit_rows = sequences + below(8);
  const model::Capacity capacity{context, sequences, logit_rows + below(50), logit_rows,
                                 divide_up(context, page_positions) + below(12)};
  Bench bench(capacity);
  bench.drafts = seed % 2 == 1;
  const auto remove_one = [&] {
    if (bench.writers.empty() || below(12) > 0) return;
    bench.remove(std::next(bench.writers.begin(), below(int(bench.writers.size())))->first);
  };

  for (int turn = 0; turn < 400; ++turn) {
    if (bench.scheduler.has_room() && below(3) == 0) {
      // Few openings, so that many texts start alike.
      auto prompt = random_tokens(1 + below(150), below(3));
      prompt[below(int(prompt.size()))] = below(2);
      bench.add(prompt, 1 + below(80), below(context), seed % 3 == 0 ? below(3) : 0);
    }
    remove_one();
    const bool has_work = !bench.writers.empty();
    REQUIRE((bench.run_batch(remove_one) > 0) == has_work);
  }
  bench.run_all();
  CHECK(bench.writers.empty());
  CHECK(bench.scheduler.unheld_pages() == capacity.pages);
}

TEST_CASE("samples of one prompt compute its full pages once") {
  Bench bench(roomy);
  for (int sample = 0; sample < 4; ++sample) bench.add(random_tokens(513, 1), 1);
  CHECK(bench.run_all() == 513 + 3);
}

TEST_CASE("a repeated start recomputes at most one page, even if it was removed halfway") {
  model::Capacity one = roomy;
  one.pages = 64;
  Bench bench(one);
  const SequenceId id = bench.add(random_tokens(512, 1), 5000);
  int rows = bench.run_batch();
  rows += bench.run_batch([&] { bench.remove(id); });
  bench.add(random_tokens(512, 1), 1);
  CHECK(rows + bench.run_all() == 512);

  bench.add(random_tokens(512, 1), 1);
  CHECK(bench.run_all() == page_positions);
}

TEST_CASE("the text that was used longest ago is forgotten first, from its end") {
  Bench bench({.context = 65, .sequences = 1, .rows = 96, .logit_rows = 1, .pages = 11});
  const auto rows_for = [&](unsigned text) {
    bench.add(random_tokens(65, text), 1);
    return bench.run_all();
  };
  CHECK(rows_for(1) == 65);
  CHECK(rows_for(2) == 65);
  CHECK(rows_for(1) == 1);
  CHECK(rows_for(3) == 65);
  CHECK(rows_for(1) == 1);
  CHECK(rows_for(2) == 33);
}

TEST_CASE("a long prompt stalls neither a running text nor a short prompt") {
  Bench bench(roomy);
  const SequenceId running = bench.add({1}, 100);
  bench.run_batch();
  bench.add(random_tokens(1000, 1), 1);
  bench.add(random_tokens(10, 2), 1);
  for (std::size_t length = 3; length < 10; ++length) {
    CHECK(bench.run_batch() < 64);
    CHECK(bench.writers.at(running).text.size() == length);
    CHECK(bench.finished == std::vector{2});
  }
}

TEST_CASE(
    "a prompt of lower priority adds few rows to a speaker's batch, and none to an urgent "
    "prompt's") {
  Bench bench(roomy);
  bench.add(random_tokens(700, 1), 1);
  bench.add(random_tokens(700, 2), 1);
  bench.add(random_tokens(20, 3), 100, 0, 1);
  CHECK(bench.run_batch() == 20);
  CHECK(bench.run_batch() == 1 + 12);
}

TEST_CASE(
    "an urgent sequence takes the pages of the last one of lower priority, which keeps its turn") {
  Bench bench({.context = 64, .sequences = 4, .rows = 64, .logit_rows = 4, .pages = 4});
  bench.add({1}, 30);
  bench.add({2}, 30);
  bench.add({3}, 30);
  bench.run_batch();
  bench.add({4}, 10, 0, 1);
  bench.run_all();
  CHECK(bench.finished == std::vector{3, 0, 1, 2});
}

TEST_CASE("a text that has started never waits for pages, though it shares them and moves") {
  const int pages = GENERATE(4, 6, 7, 8);
  const int keep = GENERATE(0, 20);
  Bench bench({.context = 64, .sequences = 2, .rows = 128, .logit_rows = 2, .pages = pages});
  bench.add(random_tokens(50, 1), 1'000'000'000, keep);
  const SequenceId second = bench.add(random_tokens(50, 1), 1'000'000'000, keep);
  for (int turn = 0; turn < 200; ++turn) bench.run_batch();

  const std::size_t length = bench.writers.at(second).text.size();
  CAPTURE(pages, keep, length);
  CHECK((pages >= 8 - keep / page_positions ? length > 230 : length == 50));
}

TEST_CASE("a batch for removed texts is wasted, unless the next text starts like one") {
  Bench bench(roomy);
  const auto same = random_tokens(500, 1);
  const auto other = random_tokens(500, 2);
  const SequenceId id = bench.add(same, 1);
  bench.run_batch([&] {
    CHECK_FALSE(bench.scheduler.is_in_the_way_of({.tokens = other}));
    bench.remove(id);
    CHECK_FALSE(bench.scheduler.is_in_the_way_of({.tokens = same}));
    CHECK(bench.scheduler.is_in_the_way_of({.tokens = other}));
    bench.scheduler.abandon();
  });
  bench.add(same, 1);
  CHECK(bench.run_all() == 500);
}

TEST_CASE("a stream of small texts does not starve a large one") {
  Bench bench({.context = 64, .sequences = 3, .rows = 64, .logit_rows = 3, .pages = 4});
  bench.add({1}, 10);
  bench.run_batch();
  bench.add(random_tokens(64, 1), 1);
  for (int turn = 0; turn < 12; ++turn) {
    if (bench.scheduler.has_room()) bench.add({2}, 10);
    bench.run_batch();
  }
  CHECK(bench.finished == std::vector{0, 1});
}

}  // namespace
}  // namespace gpt2::test
