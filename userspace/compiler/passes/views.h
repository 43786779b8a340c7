// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "userspace/compiler/passes/analysis.h"

namespace npu::passes {

// A tensor whose reshape and transpose are put off: it is `base`, reshaped to `shape`, then
// transposed by `order`.
struct View {
  TensorId base = kAbsent;
  Shape shape;
  Permutation order;

  static View of(TensorId base, const Shape& shape);
  bool transposed() const;
};

// Works on views, and adds an operation only where it must, and each only once.
class Views {
 public:
  explicit Views(GraphBuilder& builder) : builder_(builder) {}

  static View transpose(View view, const Permutation& permutation);
  // With leading axes of extent 1.
  static View widen(const View& view, int rank);
  View reshape(const View& view, const Shape& shape);
  // The same tensor, held so that its order is `order`.
  View arrange(const View& view, const Permutation& order);

  // The base in the view's shape, not yet transposed.
  TensorId stored(const View& view) { return reshaped(view.base, view.shape); }
  TensorId reshaped(TensorId base, const Shape& shape);
  TensorId realize(const View& view);

 private:
  TensorId transposed(const View& view, const Permutation& permutation);
  TensorId shuffled(const View& view, const AxisGroup& last, const Shape& merged);

  GraphBuilder& builder_;
  std::map<std::pair<TensorId, std::vector<int64_t>>, TensorId> reshapes_;
  std::map<std::pair<TensorId, Permutation>, TensorId> transposes_;
};

}  // namespace npu::passes
