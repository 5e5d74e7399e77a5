#include "engine/page_pool.hpp"

#include <algorithm>

namespace gpt2::engine {

PagePool::PagePool(int pages, Arena& arena) : entries_(arena.make<Entry>(pages + 1, Use::other)) {
  for (Page page = 0; page + 1 < std::ssize(entries_); ++page) enqueue(page, page - 1);
}

Page PagePool::take() {
  const Page page = entry(none).later;
  hold(page);
  if (entry(page).published) forget(page);
  return page;
}

Page PagePool::share(Page parent, PageTokens tokens) {
  Page page = entry(parent).first_child;
  while (page != none && !std::ranges::equal(entry(page).tokens, tokens)) {
    page = entry(page).next_sibling;
  }
  if (page != none) hold(page);
  return page;
}

Page PagePool::publish(Page page, Page parent, PageTokens tokens) {
  if (const Page twin = share(parent, tokens); twin != none) {
    release({&page, 1});
    return twin;
  }
  Entry& published = entry(page);
  std::ranges::copy(tokens, published.tokens.begin());
  published.published = true;
  published.parent = parent;
  published.next_sibling = entry(parent).first_child;
  entry(parent).first_child = page;
  return page;
}

void PagePool::release(std::span<const Page> pages) {
  for (; !pages.empty(); pages = pages.first(pages.size() - 1)) {
    const Page page = pages.back();
    if (--entry(page).holders > 0) continue;
    enqueue(page, entry(page).published ? entry(none).sooner : none);
  }
}

void PagePool::hold(Page page) {
  Entry& held = entry(page);
  if (held.holders++ > 0) return;
  entry(held.sooner).later = held.later;
  entry(held.later).sooner = held.sooner;
  --unheld_;
}

void PagePool::enqueue(Page page, Page after) {
  const Page before = entry(after).later;
  entry(page).sooner = after;
  entry(page).later = before;
  entry(after).later = page;
  entry(before).sooner = page;
  ++unheld_;
}

void PagePool::forget(Page page) {
  Page* link = &entry(entry(page).parent).first_child;
  while (*link != page) link = &entry(*link).next_sibling;
  *link = entry(page).next_sibling;
  entry(page).published = false;
}

}  // namespace gpt2::engine
