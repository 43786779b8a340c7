// SPDX-License-Identifier: MIT
#pragma once

#include <span>
#include <vector>

#include "firmware/kernels/convolution.h"
#include "firmware/ops/convolution/layer.h"

namespace npu::convolution {

// How the kernel's input lies in memory: planes of `plane_channels` channels each. In bytes.
struct InputGeometry {
  int64_t plane_channels = 0;
  int64_t pixel = 0;
  int64_t row = 0;
  int64_t image = 0;
  int64_t plane = 0;
};

// Arranges a layer's weights, biases and scales for the kernels of firmware/kernels/convolution.h.
class Packing {
 public:
  Packing(const Layer& layer, const InputGeometry& input, Isa isa, int panel_blocks);

  const std::vector<Panel>& panels() const { return panels_; }
  int64_t bytes() const { return bytes_; }
  // For ConvolutionShape::excess.
  int64_t excess_position() const { return excess_weights_; }

  // Packs one panel into memory that starts as zeros.
  void fill(Elements elements, std::byte* packed, int64_t index) const;

 private:
  // The input channels that some blocks read, widened to whole quads.
  struct Channels {
    int64_t first = 0;
    int64_t count = 0;

    bool operator==(const Channels&) const = default;
  };

  Channels channels_of(int64_t block) const;
  int64_t vector_bytes() const { return lanes_ * kQuadBytes; }
  int64_t reserve(int64_t bytes);
  // A panel's quads are [part][segment][quad]. A segment is the channels of one tap, or of a whole
  // row of taps where those are contiguous.
  int64_t segment_quads(Channels channels) const;
  template <class Visit>
  void for_each_run(int64_t output, const Visit& visit) const;
  void fill_offsets(const Panel& panel, int64_t* offsets) const;
  void fill_excess(std::byte* packed) const;
  void arrange(Elements elements, int64_t output, std::span<std::byte> row) const;
  const std::byte* rows_of(Elements elements, const Panel& panel, int64_t count) const;
  void fill_header(Elements elements, const Panel& panel, int64_t block, const std::byte* rows,
                   std::byte* headers) const;

  Layer layer_;
  InputGeometry input_;
  Isa isa_;
  int lanes_;
  int64_t quad_channels_;
  int64_t segment_taps_ = 1;
  int parts_ = 1;
  // Weights may be stored this much too high, so that they fit in one signed byte.
  int32_t excess_ = 0;
  std::vector<Panel> panels_;
  int64_t bytes_ = 0;
  int64_t excess_weights_ = -1;
};

}  // namespace npu::convolution
