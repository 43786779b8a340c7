// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace npu {

// A function from int16 to int16 in 512 straight pieces, as TensorFlow Lite's reference kernels
// approximate it. Their results depend on the precision, so `Real` is theirs: float or double.
class InterpolatedTable {
 public:
  // The output's zero point is 0.
  template <class Real, class Function>
  InterpolatedTable(Real input_scale, int32_t input_zero_point, Real output_scale,
                    Function function) {
    const Real first = input_scale * static_cast<Real>(INT16_MIN - input_zero_point);
    const Real last = input_scale * static_cast<Real>(INT16_MAX - input_zero_point);
    const Real step = (last - first) / kPieces;
    const Real steps_per_unit = Real{65536} / (output_scale * INT16_MAX - output_scale * INT16_MIN);
    const auto sample = [&](Real x) { return function(x) * steps_per_unit; };
    for (int piece = 0; piece < kPieces; ++piece) {
      const Real x = first + static_cast<Real>(piece) * step;
      const Real start = std::round(sample(x));
      const Real end = sample(first + static_cast<Real>(piece + 1) * step);
      // Each knot takes on half of the error in the middle of its piece.
      const Real error = std::round((end + start) / 2) - std::round(sample(x + step / 2));
      knots_[piece] = saturate(std::isfinite(error) ? start - std::round(error / 2) : start);
    }
    knots_[kPieces] = saturate(std::round(sample(last)));
  }

  int16_t operator()(int32_t value) const {
    const int32_t position = std::clamp<int32_t>(value, INT16_MIN, INT16_MAX) - INT16_MIN;
    const int16_t start = knots_[position / kPieceWidth];
    const auto rise = static_cast<int16_t>(knots_[position / kPieceWidth + 1] - start);
    return static_cast<int16_t>(start + ((rise * (position % kPieceWidth) + 64) >> 7));
  }

 private:
  static constexpr int kPieces = 512;
  static constexpr int kPieceWidth = 128;

  static int16_t saturate(double value) {
    return static_cast<int16_t>(std::fmin(std::fmax(value, INT16_MIN), INT16_MAX));
  }

  std::array<int16_t, kPieces + 1> knots_{};
};

}  // namespace npu
