// SPDX-License-Identifier: MIT
#include "firmware/kernels/softmax.h"

#include <cmath>

#include "firmware/kernels/functions.h"

namespace npu {
namespace {

// One row, as whole vectors and a last one that holds the rest.
class Row {
 public:
  Row(const float* values, int64_t depth, float beta)
      : values_(values),
        whole_((depth - 1) / kLanes * kLanes),
        rest_(depth - whole_),
        beta_(floats(beta)),
        last_(hn::IfThenElse(hn::FirstN(kFull<float>, rest_),
                             load_first(values + whole_, rest_) * beta_, floats(-INFINITY))) {
    Floats highest = last_;
    for (int64_t at = 0; at < whole_; at += kLanes) {
      highest = hn::Max(highest, load_lanes(values_ + at) * beta_);
    }
    highest_ = hn::MaxOfLanes(kFull<float>, highest);
  }

  void write_probabilities(float* output) const {
    const Floats last = decay(last_ - highest_);
    Floats sum = last;
    for (int64_t at = 0; at < whole_; at += kLanes) {
      const Floats weights = decay(below_highest(at));
      store_lanes(weights, output + at);
      sum += weights;
    }
    const Floats scale = floats(1) / hn::SumOfLanes(kFull<float>, sum);
    for (int64_t at = 0; at < whole_; at += kLanes) {
      store_lanes(load_lanes(output + at) * scale, output + at);
    }
    store_first(last * scale, output + whole_, rest_);
  }

  void write_logarithms(float* output) const {
    // Each maximum adds exactly 1, which would swallow the other terms if they are tiny.
    Floats sum = floats(0);
    size_t maxima = 0;
    const auto add = [&](Floats difference) {
      sum += hn::IfThenZeroElse(difference == floats(0), decay(difference));
      maxima += hn::CountTrue(kFull<float>, difference == floats(0));
    };
    add(last_ - highest_);
    for (int64_t at = 0; at < whole_; at += kLanes) add(below_highest(at));
    const float others = hn::GetLane(hn::SumOfLanes(kFull<float>, sum));
    const Floats offset = floats(::log1pf(others + (static_cast<float>(maxima) - 1)));
    for (int64_t at = 0; at < whole_; at += kLanes) {
      store_lanes(below_highest(at) - offset, output + at);
    }
    store_first(last_ - highest_ - offset, output + whole_, rest_);
  }

 private:
  Floats below_highest(int64_t at) const { return load_lanes(values_ + at) * beta_ - highest_; }

  const float* values_;
  int64_t whole_;
  int64_t rest_;
  Floats beta_;
  Floats last_;
  Floats highest_;
};

template <void (Row::*write)(float*) const>
void each_row(const float* input, float* output, int64_t rows, int64_t depth, float beta) {
  for (int64_t row = 0; row < rows; ++row) {
    (Row(input + row * depth, depth, beta).*write)(output + row * depth);
  }
}

}  // namespace

template <>
const SoftmaxKernels Compiled<SoftmaxKernels, kIsa>::kernels = {each_row<&Row::write_probabilities>,
                                                                each_row<&Row::write_logarithms>};

}  // namespace npu
