// Who holds each page of the KV cache, and the prefix cache: which tokens each page holds.
//
// Full pages form a tree: a page's parent holds the 16 tokens before its own. A page that nobody
// holds stays in the tree until it is needed, and the least recently held goes first. Holders of a
// page also hold its ancestors and release them last, so only leaves are ever taken.
#pragma once

#include <array>
#include <span>

#include "base/arena.hpp"
#include "model/row.hpp"

namespace gpt2::engine {

using model::Page;
using PageTokens = std::span<const Token, model::page_positions>;

class PagePool {
 public:
  /// The parent of a text's first page, and the answer when there is no page.
  static constexpr Page none = -1;

  PagePool(int pages, Arena& arena);

  int unheld() const { return unheld_; }

  /// Holds a page to write to. There must be an unheld one.
  Page take();
  /// Holds the page with these tokens after `parent`, if there is one.
  Page share(Page parent, PageTokens tokens);
  /// Offers a page that is now full to others. If another already has the same text, and so the
  /// same bits, returns that one in exchange.
  Page publish(Page page, Page parent, PageTokens tokens);
  /// Releases the pages of one text.
  void release(std::span<const Page> pages);

 private:
  struct Node {
    std::array<Token, model::page_positions> tokens = {};
    int holders = 0;
    bool published = false;
    Page parent = none;
    Page first_child = none;
    Page next_sibling = none;
    Page sooner = none;  ///< Neighbours in the ring of unheld pages, in the order of taking.
    Page later = none;
  };

  /// Node `none` is the tree's root and the ring's anchor.
  Node& node(Page page) { return nodes_[page + 1]; }
  void hold(Page page);
  void enqueue(Page page, Page after);
  void forget(Page page);

  std::span<Node> nodes_;
  int unheld_ = 0;
};

}  // namespace gpt2::engine
