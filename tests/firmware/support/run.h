// SPDX-License-Identifier: MIT
#pragma once

#include <cstring>
#include <random>
#include <vector>

#include "firmware/program/executable.h"
#include "userspace/compiler/graph_builder.h"

namespace npu::test {

// A dense tensor's elements.
using Data = std::vector<std::byte>;

template <class Element>
Data to_data(const std::vector<Element>& elements) {
  const auto bytes = std::as_bytes(std::span(elements));
  return {bytes.begin(), bytes.end()};
}

template <class Element>
std::vector<Element> from_data(const Data& data) {
  const std::span elements(reinterpret_cast<const Element*>(data.data()),
                           data.size() / sizeof(Element));
  return {elements.begin(), elements.end()};
}

// Integers over their whole range, float32 in [-2, 2), and bools that are 0 or 1.
Data random_data(DataType type, int64_t elements, std::mt19937& random);

// Each element's stored value.
std::vector<double> to_numbers(DataType type, const Data& data);

// Runs a program once. Each input and output ends at a page that faults when touched.
std::vector<Data> run(const Program& program, const std::vector<Data>& inputs,
                      const Target& target);

}  // namespace npu::test
