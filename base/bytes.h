// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace npu {

// Read-only bytes that keep their owner (a file mapping, a vector) alive. Copies share them.
struct Bytes {
  std::span<const std::byte> view;
  std::shared_ptr<const void> owner;

  template <class Element>
  static Bytes of(std::vector<Element> elements) {
    auto held = std::make_shared<const std::vector<Element>>(std::move(elements));
    return {std::as_bytes(std::span(*held)), held};
  }

  Bytes part(size_t offset, size_t size) const { return {view.subspan(offset, size), owner}; }

  template <class Element>
  std::span<const Element> as() const {
    return {reinterpret_cast<const Element*>(view.data()), view.size() / sizeof(Element)};
  }
};

}  // namespace npu
