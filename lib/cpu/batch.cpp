#include "cpu/batch.hpp"

#include <algorithm>
#include <array>

#include "cpu/backend.hpp"
#include "cpu/packer.hpp"

namespace gpt2::cpu {
namespace {

using model::Want;

constexpr std::int64_t tile_microseconds = 100;
/// Half of a small second-level cache.
constexpr std::size_t max_upcoming_bytes = 256 << 10;
/// A multiple of the height of every instruction set's register tiles.
constexpr int even_rows = 12;
/// Reading the cache of a run takes about as long as attending for so many of its rows.
constexpr int reading_rows = 4;
constexpr int max_run_rows = 2 * even_rows;

const Linear& linear_of(const Stage& stage) {
  const auto* head = std::get_if<Head>(&stage);
  return head != nullptr ? head->linear : *std::get_if<Linear>(&stage);
}

int blocks_of(const Linear& linear) { return divide_up(linear.to.width, kernels::block_outputs); }

int fitting(std::int64_t budget, std::int64_t cost, int most) {
  return static_cast<int>(std::clamp<std::int64_t>(budget / cost, 1, std::max(most, 1)));
}

int whole_register_tiles(int rows) {
  return rows > even_rows ? rows / even_rows * even_rows : rows;
}

/// Whether a row reads mostly the same pages as the one before: as the next token of the same text,
/// or as another sample of the same prompt.
bool attends_with(const model::Row& before, const model::Row& row) {
  if (row.pages == before.pages) return row.position == before.position + 1;
  const auto [shorter, longer] = std::minmax(before.position, row.position);
  const int middle = longer / 2 / model::page_positions;
  return middle < shorter / model::page_positions && row.pages[middle] == before.pages[middle];
}

}  // namespace

Batch::Range Batch::Range::piece(int index, int size) const {
  return {first + index * size, std::min(size, count - index * size)};
}

Batch::Batch(const kernels::Kernels& kernels, int threads, Layout layout,
             const model::Capacity& capacity, Arena& arena)
    : kernels_(kernels),
      threads_(threads),
      layout_(std::move(layout)),
      logit_rows_(capacity.logit_rows),
      rows_(arena.make<model::Row>(capacity.rows, Use::scratch)),
      places_(arena.make<int>(capacity.rows, Use::scratch)),
      scores_(arena.make<model::TargetScore>(capacity.rows, Use::scratch)),
      candidates_(arena.make<model::Candidates>(capacity.logit_rows, Use::scratch)),
      candidate_lists_(
          arena.make<model::Candidate>(capacity.logit_rows * model::max_top, Use::scratch)),
      runs_(arena.make<Range>(capacity.rows, Use::scratch)),
      sifter_(kernels, layout_.logits.width, capacity.logit_rows, arena) {
  // At most three phases for each stage, and for each round of the head.
  const std::size_t phases = 3 * layout_.stages.size() + std::size_t{3} * capacity.rows;
  phases_ = arena.make<Phase>(phases, Use::scratch);
  tiles_ = arena.make<int>(phases, Use::scratch);
}

std::span<const int> Batch::plan(std::span<const model::Row> rows) noexcept {
  abandoned_ = false;
  sort_rows(rows);
  find_runs();
  phase_count_ = 0;
  const int layers = model::layers_needed(rows, layout_.layers);
  for (const Stage& stage : layout_.stages) {
    if (std::holds_alternative<Embed>(stage)) {
      add_rows(&Batch::embed, stage, rows_for(model::Rows::all), 4);
    } else if (const auto* linear = std::get_if<Linear>(&stage)) {
      plan_linear(stage, rows_for(linear->rows));
    } else if (std::holds_alternative<Attention>(stage)) {
      plan_attention(stage);
    } else {
      plan_head(stage);
      break;
    }
    if (number_of(stage) % layer_stages() != 0) continue;
    const int layer = number_of(stage) / layer_stages();
    if (model::wants_hidden(rows, layer)) {
      add_rows(&Batch::store_hidden, stage, rows_for(model::Rows::wanted), 8);
    }
    if (layer == layers && layer < layout_.layers) break;
  }
  return tiles_.first(phase_count_);
}

void Batch::sort_rows(std::span<const model::Row> rows) {
  row_count_ = 0;
  for (const Want want :
       {Want::nothing, Want::hidden, Want::score, Want::candidates, Want::logits}) {
    if (want == Want::hidden) first_wanted_ = row_count_;
    if (want == Want::score) first_for_head_ = row_count_;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (rows[i].want != want) continue;
      places_[i] = row_count_;
      rows_[row_count_++] = rows[i];
    }
  }
}

void Batch::find_runs() {
  const std::int64_t budget = tile_microseconds * kernels_.float_rate;
  run_count_ = 0;
  first_wanted_run_ = 0;
  runs_per_tile_ = row_count_;
  for (int row = 0; row < row_count_;) {
    const model::Row& first = rows_[row];
    const int end = row < first_wanted_ ? first_wanted_ : row_count_;
    const int most = whole_register_tiles(fitting(budget, attention_cost(first), max_run_rows));
    int count = 1;
    while (count < most && row + count < end &&
           attends_with(rows_[row + count - 1], rows_[row + count])) {
      ++count;
    }
    runs_[run_count_++] = {row, count};
    runs_per_tile_ =
        fitting(budget, attention_cost(first) * (count + reading_rows), runs_per_tile_);
    if (row < first_wanted_) first_wanted_run_ = run_count_;
    row += count;
  }
}

/// Multiply-adds for one head of one row.
std::int64_t Batch::attention_cost(const model::Row& row) const {
  return std::int64_t{2} * layout_.head_size * (row.position + model::page_positions);
}

Batch::Range Batch::rows_for(model::Rows rows) const {
  const int first = rows == model::Rows::all ? 0 : first_wanted_;
  return {first, row_count_ - first};
}

void Batch::add(const Phase& phase, int tiles) {
  if (tiles == 0) return;
  phases_[phase_count_] = phase;
  tiles_[phase_count_++] = tiles;
}

void Batch::add_rows(Task task, const Stage& stage, Range rows, int tile_rows) {
  add({task, &stage, rows, tile_rows, 1}, divide_up(rows.count, tile_rows));
}

void Batch::plan_linear(const Stage& stage, Range rows, Task task) {
  if (rows.count == 0) return;
  add_rows(&Batch::prepare, stage, rows, 4);

  const Linear& linear = linear_of(stage);
  const kernels::Matrix& matrix = linear.matrix;
  const bool int8 = matrix.format == kernels::Format::int8;
  const std::int64_t budget = tile_microseconds * (int8 ? kernels_.int8_rate : kernels_.float_rate);
  const auto row_cost =
      std::int64_t{matrix.groups} * kernels::group_inputs * kernels::block_outputs;
  const int most_rows = whole_register_tiles(fitting(budget, row_cost, kernels::max_multiply_rows));
  // With equal tiles, a thread tends to keep its rows from stage to stage, and so in its own cache.
  const int equal_rows = divide_up(rows.count, divide_up(rows.count, most_rows));
  const int tile_rows =
      task == &Batch::sift ? rows.count
                           : std::min({rows.count, most_rows, round_up(equal_rows, even_rows / 2)});

  // As many blocks as time allows, but each thread gets an equal number of tiles. A layer's matrix
  // is read so quickly that only shorter tiles let a fast thread help a slow one.
  const int blocks = blocks_of(linear);
  const std::int64_t bytes =
      tile_microseconds * bytes_per_microsecond / (std::holds_alternative<Head>(stage) ? 1 : 4);
  const int most = std::min(fitting(budget, row_cost * tile_rows, blocks),
                            fitting(bytes, std::int64_t(bytes_of(matrix)) / blocks, blocks));
  const int tile_blocks = divide_up(blocks, round_up(divide_up(blocks, most), threads_));
  add({task, &stage, rows, tile_rows, tile_blocks},
      divide_up(rows.count, tile_rows) * divide_up(blocks, tile_blocks));
}

void Batch::plan_attention(const Stage& stage) {
  const Attention& attention = *std::get_if<Attention>(&stage);
  const int first = attention.rows == model::Rows::all ? 0 : first_wanted_run_;
  const Range runs{first, run_count_ - first};
  // A tile has some runs of one head. Each thread should get a few, so that they end together.
  const int pieces = divide_up(3 * threads_, attention.heads);
  const int most = std::clamp(divide_up(runs.count, pieces), 1, runs_per_tile_);
  if (most == runs.count) {
    return add({&Batch::store_and_attend, &stage, runs, runs.count, 1}, attention.heads);
  }
  add({&Batch::store_kv, &stage, runs, 1, 1}, attention.heads);
  add({&Batch::attend, &stage, runs, most, 1}, divide_up(runs.count, most) * attention.heads);
}

/// Rows take turns in the logits buffer. The last round is a full one, so it holds all the rows
/// that want candidates or logits.
void Batch::plan_head(const Stage& stage) {
  for (Range left{first_for_head_, row_count_ - first_for_head_}; left.count > 0;) {
    const Range round{left.first, (left.count - 1) % logit_rows_ + 1};
    const auto rows = rows_.subspan(round.first, round.count);
    const bool sifts = linear_of(stage).matrix.split && Sifter::serves(rows);
    if (sifts) sifter_.begin(rows);
    plan_linear(stage, round, sifts ? &Batch::sift : &Batch::multiply);
    if (rows_[round.first].want != Want::logits) add_rows(&Batch::summarise, stage, round, 1);
    first_with_logits_ = round.first;
    left = {round.end(), left.count - round.count};
  }
}

void Batch::run_tile(int phase, int tile, int thread) noexcept {
  if (!abandoned_.load()) (this->*phases_[phase].task)(phases_[phase], tile, thread);
}

/// The start of the weights with which this thread will begin the next product.
Streams Batch::upcoming(int phase, int thread) const noexcept {
  do {
    if (++phase == phase_count_) return {};
  } while (phases_[phase].task != &Batch::multiply);

  const Phase& next = phases_[phase];
  const Linear& linear = linear_of(*next.stage);
  const int column = Workers::first_tile(thread, threads_, tiles_[phase]) %
                     divide_up(blocks_of(linear), next.tile_blocks);
  const Range blocks = Range{0, blocks_of(linear)}.piece(column, next.tile_blocks);
  return {panel_of(linear.matrix, blocks.first, 0), kernels::block_panels,
          linear.matrix.stream_bytes,
          std::min(blocks.count * linear.matrix.panel_bytes,
                   max_upcoming_bytes / kernels::block_panels)};
}

void Batch::spent(std::optional<int> phase, Clock::duration time) noexcept {
  profile_.add(phase ? line_of(phases_[*phase]) : Profile::waiting, time);
}

Profile::Line Batch::line_of(const Phase& phase) const {
  if (phase.task == &Batch::embed) return Profile::embedding;
  if (phase.task == &Batch::prepare || phase.task == &Batch::store_hidden) return Profile::inputs;
  if (phase.task == &Batch::summarise) {
    return rows_[phase.rows.first].want == Want::score ? Profile::scores : Profile::candidates;
  }
  if (std::holds_alternative<Attention>(*phase.stage)) return Profile::attention;
  if (std::holds_alternative<Head>(*phase.stage)) return Profile::head;
  switch (linear_of(*phase.stage).then) {
    case kernels::Then::store:
      return Profile::qkv;
    case kernels::Then::add:
      return std::holds_alternative<Attention>(phase.stage[-1]) ? Profile::attention_out
                                                                : Profile::feed_forward_out;
    default:
      return Profile::feed_forward_in;
  }
}

void Batch::embed(const Phase& phase, int tile, int /*thread*/) {
  const Embed& embed = *std::get_if<Embed>(phase.stage);
  const Range rows = phase.rows.piece(tile, phase.tile_rows);
  for (int row = rows.first; row < rows.end(); ++row) {
    float* to = embed.to.row(row);
    kernels_.unpack(embed.tokens, rows_[row].token, to);
    const float* position = embed.positions + std::size_t(rows_[row].position) * embed.to.width;
    for (int i = 0; i < embed.to.width; ++i) to[i] += position[i];
  }
}

kernels::Inputs Batch::inputs_for(const Phase& phase) const {
  kernels::Inputs inputs = layout_.inputs;
  inputs.rows = phase.rows.count;
  return inputs;
}

void Batch::prepare(const Phase& phase, int tile, int /*thread*/) {
  const Linear& linear = linear_of(*phase.stage);
  const Range rows = phase.rows.piece(tile, phase.tile_rows);
  for (int row = rows.first; row < rows.end(); ++row) {
    kernels_.prepare(linear.matrix, linear.norm, linear.from.row(row), linear.from.width,
                     inputs_for(phase), row - phase.rows.first);
  }
}

kernels::Product Batch::product_of(const Phase& phase, int tile) const {
  const Linear& linear = linear_of(*phase.stage);
  const int columns = divide_up(blocks_of(linear), phase.tile_blocks);
  const Range rows = Range{0, phase.rows.count}.piece(tile / columns, phase.tile_rows);
  const Range blocks = Range{0, blocks_of(linear)}.piece(tile % columns, phase.tile_blocks);
  const int to_row = std::holds_alternative<Head>(*phase.stage) ? 0 : phase.rows.first;
  return {.first_row = rows.first,
          .rows = rows.count,
          .first_block = blocks.first,
          .blocks = blocks.count,
          .bias = linear.bias,
          .then = linear.then,
          .to = linear.to.row(to_row),
          .to_stride = linear.to.stride};
}

void Batch::multiply(const Phase& phase, int tile, int /*thread*/) {
  kernels_.multiply(linear_of(*phase.stage).matrix, inputs_for(phase), product_of(phase, tile));
}

void Batch::sift(const Phase& phase, int /*tile*/, int /*thread*/) {
  sifter_.run(linear_of(*phase.stage).matrix, inputs_for(phase),
              product_of(phase, sifter_.next_column()));
}

/// A tile is a head, so the thread that stores its keys and values is likely the one to read them.
void Batch::store_kv(const Phase& phase, int head, int /*thread*/) {
  const Attention& attention = *std::get_if<Attention>(phase.stage);
  const int width = attention.to.width;
  for (int row = 0, count = 0; row < row_count_; row += count) {
    const model::Row& first = rows_[row];
    const int slot = first.position % model::page_positions;
    const int most = std::min(model::page_positions - slot, row_count_ - row);
    for (count = 1; count < most && rows_[row + count].pages == first.pages &&
                    rows_[row + count].position == first.position + count;) {
      ++count;
    }
    const float* keys = attention.from.row(row) + width + head * layout_.head_size;
    kernels_.store_kv(attention.cache(head), first.pages[first.position / model::page_positions],
                      slot, count, keys, keys + width, attention.from.stride);
  }
}

void Batch::attend(const Phase& phase, int tile, int thread) {
  const Attention& attention = *std::get_if<Attention>(phase.stage);
  const int pieces = divide_up(phase.rows.count, phase.tile_rows);
  const int head = tile / pieces;
  const int column = head * layout_.head_size;
  const Range runs = phase.rows.piece(tile % pieces, phase.tile_rows);
  for (const Range run : runs_.subspan(runs.first, runs.count)) {
    std::array<kernels::Context, max_run_rows> contexts{};
    for (int i = 0; i < run.count; ++i) {
      contexts[i] = {rows_[run.first + i].position, rows_[run.first + i].pages};
    }
    kernels_.attend(attention.cache(head), {.from = attention.from.row(run.first) + column,
                                            .from_stride = attention.from.stride,
                                            .rows = run.count,
                                            .contexts = contexts.data(),
                                            .scale = attention.scale,
                                            .scores = layout_.scores.row(thread),
                                            .to = attention.to.row(run.first) + column,
                                            .to_stride = attention.to.stride});
  }
}

void Batch::store_and_attend(const Phase& phase, int head, int thread) {
  store_kv(phase, head, thread);
  attend(phase, head, thread);
}

void Batch::store_hidden(const Phase& phase, int tile, int /*thread*/) {
  const Linear& head = linear_of(layout_.stages.back());
  const int layer = number_of(*phase.stage) / layer_stages();
  const Range rows = phase.rows.piece(tile, phase.tile_rows);
  for (int row = rows.first; row < rows.end(); ++row) {
    model::store_hidden(rows_[row], layer, {head.from.row(row), std::size_t(head.from.width)},
                        layer == layout_.layers ? head.norm : kernels::Norm{});
  }
}

void Batch::summarise(const Phase& phase, int tile, int thread) {
  const model::Row& row = rows_[phase.rows.first + tile];
  const std::span<float> logits(layout_.logits.row(tile), layout_.logits.width);
  if (row.want == Want::score) {
    const auto [log_sum_exp, rank] = kernels_.score(logits.data(), int(logits.size()), row.target);
    scores_[phase.rows.first + tile] = {
        static_cast<float>(logits[row.target] - log_sum_exp), rank,
        row.wants_entropy ? kernels_.entropy(logits.data(), int(logits.size())) : 0};
  } else if (row.want == Want::candidates) {
    const std::span<float> scratch(layout_.scores.row(thread), layout_.scores.width);
    candidates_[tile] =
        model::select_candidates(kernels_, row, logits, scratch,
                                 candidate_lists_.subspan(std::size_t(tile) * model::max_top));
  }
}

std::span<float> Batch::logits(int row) const noexcept {
  return {layout_.logits.row(places_[row] - first_with_logits_), std::size_t(layout_.logits.width)};
}

}  // namespace gpt2::cpu
