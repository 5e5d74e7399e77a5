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
void store_kv_as(const HeadCache& cache, int page, int slot, const float* key, const float* value) {
  // An infinite value would turn into NaN for the rows that give it no weight.
  constexpr float limit = sizeof(Element) == sizeof(Half) ? 65504.F : infinity;
  Element* keys = keys_of<Element>(cache, page) + slot;
  Element* values = values_of<Element>(cache, page) + slot * round_up(cache.head_size, lanes);
  for (int start = 0; start < cache.head_size; start += lanes) {
    const int count = smaller(lanes, cache.head_size - start);
    Element converted[lanes];
    store(converted, clamp(load(key + start), limit));
    for (int i = 0; i < count; ++i) keys[(start + i) * page_positions] = converted[i];
    store(values + start, keep_first(count, clamp(load(value + start), limit), zero()));
  }
}

inline void store_kv(const HeadCache& cache, int page, int slot, const float* key,
                     const float* value) {
  if (cache.half) return store_kv_as<Half>(cache, page, slot, key, value);
  store_kv_as<float>(cache, page, slot, key, value);
}

/// Turns the first `count` scores into unscaled weights, zeroes the rest up to `padded`, and
/// returns the sum. Inlined, it would be copied for each row of each tile height.
GPT2_NEVER_INLINE float softmax(float* scores, int count, int padded, float scale) {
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

/// One register tile of queries.
template <int Rows, class Element>
class Attention {
 public:
  Attention(const HeadCache& cache, const Queries& queries, int row)
      : cache_(cache),
        queries_(queries),
        row_(row),
        positions_(queries.first_position + row + Rows),
        pages_((positions_ + page_positions - 1) / page_positions),
        stride_(round_up(positions_, block_outputs)) {}

  void run() {
    // As with weights, a tile's pages come from streams that lie far apart.
    const int stream_pages = (pages_ + panels - 1) / panels;
    for (int page = 0; page < stream_pages; ++page) score(page, stream_pages);
    for (int row = 0; row < Rows; ++row) {
      totals_[row] = softmax(queries_.scores + row * stride_, positions_ - Rows + row + 1,
                             positions_, queries_.scale);
    }
    int first = 0;
    for (; first + panels * lanes <= cache_.head_size; first += panels * lanes) mix<panels>(first);
    for (; first < cache_.head_size; first += lanes) mix<1>(first);
  }

 private:
  static constexpr int panels = tile_panels(Rows);

  static std::ptrdiff_t bytes_between(const Element* from, const Element* to) {
    return (to - from) * std::ptrdiff_t(sizeof(Element));
  }

  /// Past the last page, the last one stands in. Nothing reads those scores.
  int page_at(int index) const { return queries_.pages[smaller(index, pages_ - 1)]; }

  void score(int first_page, int stream_pages) {
    const Element* keys[panels];
    for (int i = 0; i < panels; ++i)
      keys[i] = keys_of<Element>(cache_, page_at(first_page + i * stream_pages));
    // A text's pages mostly lie in a row, so the first one's distance serves for all.
    const Element* next = keys_of<Element>(cache_, page_at(first_page + 1));
    const Lookahead ahead{bytes_between(keys[0], next), lanes * sizeof(Element)};

    Tile<Rows, panels> tile;
    tile.each([](Vec& sum, int /*row*/, int /*panel*/) { sum = zero(); });
    accumulate(tile, cache_.head_size, queries_.from + row_ * queries_.from_stride,
               queries_.from_stride, keys, lanes, ahead);
    tile.each([&](Vec& sum, int row, int panel) {
      store(queries_.scores + row * stride_ + (first_page + panel * stream_pages) * lanes, sum);
    });
  }

  template <int Panels>
  void mix(int first) {
    const int value_stride = round_up(cache_.head_size, lanes);
    Tile<Rows, Panels> tile;
    tile.each([](Vec& sum, int /*row*/, int /*panel*/) { sum = zero(); });
    for (int page = 0; page < pages_; ++page) {
      const Element* values[Panels];
      for (int i = 0; i < Panels; ++i) {
        values[i] = values_of<Element>(cache_, page_at(page)) + first + i * lanes;
      }
      const Element* later = values_of<Element>(cache_, page_at(page + 2)) + first;
      const Lookahead ahead{bytes_between(values[0], later),
                            std::ptrdiff_t(value_stride * sizeof(Element))};
      const int start = page * page_positions;
      accumulate(tile, smaller(page_positions, positions_ - start), queries_.scores + start,
                 stride_, values, value_stride, ahead);
    }

    float mixed[Rows][Panels * lanes];
    tile.each([&](Vec& sum, int row, int panel) {
      store(mixed[row] + panel * lanes, sum / splat(totals_[row]));
    });
    // The next head's outputs start right after ours, and another thread may be writing them.
    const int count = Panels > 1 ? Panels * lanes : smaller(lanes, cache_.head_size - first);
    for (int row = 0; row < Rows; ++row) {
      std::memcpy(queries_.to + (row_ + row) * queries_.to_stride + first, mixed[row],
                  count * sizeof(float));
    }
  }

  const HeadCache& cache_;
  const Queries& queries_;
  int row_;
  int positions_;  ///< What the tile's last row sees.
  int pages_;
  int stride_;
  float totals_[Rows] = {};
};

inline void attend(const HeadCache& cache, const Queries& queries) {
  static_assert(float_tile_rows <= score_rows);
  each_tile<float_tile_rows>(queries.rows, [&]<int Rows>(int row, int /*index*/, int /*tiles*/) {
    if (cache.half) return Attention<Rows, Half>(cache, queries, row).run();
    Attention<Rows, float>(cache, queries, row).run();
  });
}

}  // namespace gpt2::kernels::GPT2_ISA
