// Causal attention for one head, over the paged cache.
//
// Keys and values always come from the cache, a row's own too, and are summed from position 0. So
// a row's result does not depend on which rows were computed with it.
#pragma once

#include "kernels/cpu/functions.hpp"
#include "kernels/cpu/tile.hpp"

namespace gpt2::kernels::GPT2_ISA {

template <class Element>
Element* keys_of(const HeadCache& cache, int page) {
  return reinterpret_cast<Element*>(cache.keys) +
         std::size_t(page) * page_positions * cache.head_size;
}
template <class Element>
Element* values_of(const HeadCache& cache, int page) {
  return reinterpret_cast<Element*>(cache.values) +
         std::size_t(page) * page_positions * round_up(cache.head_size, lanes);
}

template <class Element>
void store_kv_as(const HeadCache& cache, int page, int slot, int rows, const float* keys,
                 const float* values, std::size_t stride) {
  // An infinite value would turn into NaN for the rows that give it no weight.
  constexpr float limit = sizeof(Element) == sizeof(Half) ? 65504.F : infinity;
  const int value_stride = round_up(cache.head_size, lanes);
  for (int start = 0; start < cache.head_size; start += lanes) {
    const int count = smaller(lanes, cache.head_size - start);
    Element* to_keys = keys_of<Element>(cache, page) + start * page_positions + slot;
    Element* to_values = values_of<Element>(cache, page) + slot * value_stride + start;
    Vec square[lanes];
    for (int row = 0; row < rows; ++row) {
      square[row] = clamp(load(keys + row * stride + start), limit);
      store(to_values + row * value_stride,
            keep_first(count, clamp(load(values + row * stride + start), limit), zero()));
    }
    if (rows == page_positions) {
      transpose(square);
      for (int i = 0; i < count; ++i) store(to_keys + i * page_positions, square[i]);
      continue;
    }
    for (int row = 0; row < rows; ++row) {
      Element converted[lanes];
      store(converted, square[row]);
      for (int i = 0; i < count; ++i) to_keys[i * page_positions + row] = converted[i];
    }
  }
}

inline void store_kv(const HeadCache& cache, int page, int slot, int rows, const float* keys,
                     const float* values, std::size_t stride) {
  (cache.half ? store_kv_as<Half> : store_kv_as<float>)(cache, page, slot, rows, keys, values,
                                                        stride);
}

/// Turns the first `count` scores into unscaled weights, zeroes the rest up to `padded`, and
/// returns the sum.
inline float softmax(float* scores, int count, int padded, float scale) {
  const Vec highest = splat(max_of(scores, count));
  Vec sum = zero();
  for (int i = 0; i < padded; i += lanes) {
    const Vec weight =
        keep_first(count - i, exp((load(scores + i) - highest) * splat(scale)), zero());
    store(scores + i, weight);
    sum = sum + weight;
  }
  return sum_of(sum);
}

constexpr int pages_for(int positions) { return (positions + page_positions - 1) / page_positions; }

/// One register tile of queries. They go through the positions that they share together, and then
/// each through the rest of its own.
template <class Element>
class Attention {
 public:
  Attention(const HeadCache& cache, const Queries& queries, int first_row, int rows)
      : cache_(cache),
        queries_(queries),
        contexts_(queries.contexts + first_row),
        first_row_(first_row),
        rows_(rows),
        value_stride_(round_up(cache.head_size, lanes)),
        shared_(shared_positions()) {
    for (int row = 0; row < rows; ++row) {
      const int positions = round_up(end_of(row), page_positions);
      if (positions > stride_) stride_ = positions;
    }
  }

  void run() {
    each_part([&]<int Rows>(int row, int begin, int end) { score<Rows>(row, begin, end); });
    for (int row = 0; row < rows_; ++row) {
      totals_[row] = softmax(queries_.scores + row * stride_, contexts_[row].position + 1,
                             end_of(row), queries_.scale);
    }
    int first = 0;
    for (; first + block_outputs <= cache_.head_size; first += block_outputs)
      mix<block_panels>(first);
    for (; first < cache_.head_size; first += lanes) mix<1>(first);
  }

 private:
  /// If all rows are of one text, they share all that the last one sees. Otherwise they share only
  /// full pages, and a text may then appear more than once, in any order.
  int shared_positions() const {
    const Context& last = contexts_[rows_ - 1];
    int shared = last.position + 1;
    for (int row = 0; row + 1 < rows_; ++row) {
      const Context& other = contexts_[row];
      if (other.pages == last.pages) continue;
      const int most = smaller(shared, smaller(other.position, last.position)) / page_positions;
      int pages = 0;
      while (pages < most && other.pages[pages] == last.pages[pages]) ++pages;
      shared = pages * page_positions;
    }
    return shared;
  }

  /// A full tile is usually part of a prompt, which waits for arithmetic and not for memory.
  static constexpr bool asks_ahead(int rows) { return rows < float_tile_rows; }

  int end_of(int row) const {
    return contexts_[row].position < shared_ ? shared_ : contexts_[row].position + 1;
  }

  /// Calls `function<rows>(first row, first position, end)` for the shared part and each own one.
  template <class Function>
  void each_part(Function function) const {
    with_constant<float_tile_rows>(
        rows_, [&]<int Rows>() { function.template operator()<Rows>(0, 0, shared_); });
    for (int row = 0; row < rows_; ++row) {
      if (end_of(row) > shared_) function.template operator()<1>(row, shared_, end_of(row));
    }
  }

  template <int Rows>
  void score(int row, int begin, int end) const {
    constexpr int panels = tile_panels(Rows);
    const std::int32_t* pages = contexts_[row].pages + begin / page_positions;
    const int count = pages_for(end - begin);
    // As with weights, a tile's pages come from streams that lie far apart.
    const int steps = (count + panels - 1) / panels;
    for (int step = 0; step < steps; ++step) {
      const Element* keys[panels];
      const Element* later[panels];
      float* to[panels];
      for (int i = 0; i < panels; ++i) {
        // Past the last page, the last one is scored again.
        const int page = smaller(step + i * steps, count - 1);
        keys[i] = keys_of<Element>(cache_, pages[page]);
        to[i] = queries_.scores + row * stride_ + begin + page * page_positions;
        // After the last keys come the first values.
        later[i] = step + 1 < steps ? keys_of<Element>(cache_, pages[smaller(page + 1, count - 1)])
                                    : values_of<Element>(cache_, pages[smaller(i, count - 1)]);
      }
      Tile<Rows, panels> tile;
      tile.each([](Vec& sum, int /*row*/, int /*panel*/) { sum = zero(); });
      accumulate(tile, cache_.head_size, queries_.from + (first_row_ + row) * queries_.from_stride,
                 queries_.from_stride, [&](int panel, int i) {
                   if (asks_ahead(Rows)) prefetch(later[panel] + i * lanes);
                   return load(keys[panel] + i * lanes);
                 });
      tile.each([&](Vec& sum, int below, int panel) { store(to[panel] + below * stride_, sum); });
    }
  }

  /// The outputs from `first` on, for `Vectors` vectors.
  template <int Vectors>
  void mix(int first) const {
    Vec sums[float_tile_rows][Vectors];
    for (auto& row : sums) {
      for (Vec& sum : row) sum = zero();
    }
    each_part([&]<int Rows>(int row, int begin, int end) {
      constexpr int panels = smaller(Vectors, tile_panels(Rows));
      for (int at = 0; at < Vectors; at += panels) {
        Tile<Rows, panels> tile;
        tile.each([&](Vec& sum, int below, int panel) { sum = sums[row + below][at + panel]; });
        add_values(tile, row, begin, end, first + at * lanes);
        tile.each([&](Vec& sum, int below, int panel) { sums[row + below][at + panel] = sum; });
      }
    });

    // The next head's outputs start right after ours, and another thread may be writing them.
    const int count = Vectors > 1 ? Vectors * lanes : smaller(lanes, cache_.head_size - first);
    for (int row = 0; row < rows_; ++row) {
      float mixed[Vectors * lanes];
      for (int i = 0; i < Vectors; ++i)
        store(mixed + i * lanes, sums[row][i] / splat(totals_[row]));
      std::memcpy(queries_.to + (first_row_ + row) * queries_.to_stride + first, mixed,
                  count * sizeof(float));
    }
  }

  template <int Rows, int Panels>
  GPT2_ALWAYS_INLINE void add_values(Tile<Rows, Panels>& tile, int row, int begin, int end,
                                     int first) const {
    const std::int32_t* pages = contexts_[row].pages;
    for (int start = begin; start < end; start += page_positions) {
      const int page = start / page_positions;
      const Element* later =
          values_of<Element>(cache_, pages[smaller(page + 3, pages_for(end) - 1)]) + first;
      const Element* values = values_of<Element>(cache_, pages[page]) + first;
      accumulate(tile, smaller(page_positions, end - start),
                 queries_.scores + row * stride_ + start, stride_, [&](int panel, int i) {
                   const bool starts_line = panel * sizeof(Element) % sizeof(float) == 0;
                   if (asks_ahead(Rows) && starts_line)
                     prefetch(later + i * value_stride_ + panel * lanes);
                   return load(values + i * value_stride_ + panel * lanes);
                 });
    }
  }

  const HeadCache& cache_;
  const Queries& queries_;
  const Context* contexts_;
  int first_row_;
  int rows_;
  int value_stride_;
  int shared_;
  int stride_ = 0;  ///< Of the rows of scores.
  float totals_[float_tile_rows] = {};
};

inline void attend(const HeadCache& cache, const Queries& queries) {
  static_assert(float_tile_rows <= score_rows);
  for (int row = 0; row < queries.rows; row += float_tile_rows) {
    const int rows = smaller(float_tile_rows, queries.rows - row);
    if (cache.half) {
      Attention<Half>(cache, queries, row, rows).run();
    } else {
      Attention<float>(cache, queries, row, rows).run();
    }
  }
}

}  // namespace gpt2::kernels::GPT2_ISA
