#include "engine/page_pool.hpp"

#include <algorithm>

namespace gpt2::engine {

PagePool::PagePool(int pages, Arena& arena) : nodes_(arena.make<Node>(pages + 1, Use::other)) {
  for (Page page = 0; page + 1 < std::ssize(nodes_); ++page) enqueue(page, page - 1);
}

Page PagePool::take() {
  const Page page = node(none).later;
  hold(page);
  if (node(page).published) forget(page);
  return page;
}

Page PagePool::share(Page parent, PageTokens tokens) {
  Page page = node(parent).first_child;
  while (page != none && !std::ranges::equal(node(page).tokens, tokens)) {
    page = node(page).next_sibling;
  }
  if (page != none) hold(page);
  return page;
}

Page PagePool::publish(Page page, Page parent, PageTokens tokens) {
  if (const Page twin = share(parent, tokens); twin != none) {
    release({&page, 1});
    return twin;
  }
  Node& published = node(page);
  std::ranges::copy(tokens, published.tokens.begin());
  published.published = true;
  published.parent = parent;
  published.next_sibling = node(parent).first_child;
  node(parent).first_child = page;
  return page;
}

void PagePool::release(std::span<const Page> pages) {
  for (; !pages.empty(); pages = pages.first(pages.size() - 1)) {
    const Page page = pages.back();
    if (--node(page).holders > 0) continue;
    enqueue(page, node(page).published ? node(none).sooner : none);
  }
}

void PagePool::hold(Page page) {
  Node& held = node(page);
  if (held.holders++ > 0) return;
  node(held.sooner).later = held.later;
  node(held.later).sooner = held.sooner;
  --unheld_;
}

void PagePool::enqueue(Page page, Page after) {
  const Page before = node(after).later;
  node(page).sooner = after;
  node(page).later = before;
  node(after).later = page;
  node(before).sooner = page;
  ++unheld_;
}

void PagePool::forget(Page page) {
  Page* link = &node(node(page).parent).first_child;
  while (*link != page) link = &node(*link).next_sibling;
  *link = node(page).next_sibling;
  node(page).published = false;
}

}  // namespace gpt2::engine
