// SPDX-License-Identifier: MIT
#include "firmware/kernels/convolution.h"

#include "firmware/kernels/epilogue.h"

namespace npu {
namespace {

// A tile's sums fill most of the registers.
constexpr int kTilePixels = kIsa == Isa::Avx512Vnni ? 8 : 4;
constexpr int kPanelBlocks = kIsa == Isa::Portable ? 1 : 3;

// A tile's sums in memory, as [block][pixel].
template <class Lane>
struct Sums {
  alignas(kVectorBytes) Lane lanes[kPanelBlocks][kTilePixels][kLanes];

  NPU_INLINE Vector<Lane> at(int64_t block, int pixel) const {
    return hn::Load(kFull<Lane>, lanes[block][pixel]);
  }
};

// Where the windows of a tile's pixels start.
struct Tile {
  const std::byte* windows[kTilePixels];
  int64_t first_pixel;
  int pixels;
};

class TileWalker {
 public:
  TileWalker(const ConvolutionShape& shape, const std::byte* input, int64_t pixel)
      : shape_(shape), pixel_(pixel), column_(pixel), row_start_(input) {
    if (pixel < shape.width) return;
    const int64_t row = pixel / shape.width;
    column_ = pixel % shape.width;
    row_ = row % shape.height;
    row_start_ += row / shape.height * shape.image_step + row_ * shape.row_step;
  }

  // A short tile repeats its last pixel.
  NPU_INLINE void next(int pixels, Tile& tile) {
    tile.first_pixel = pixel_;
    tile.pixels = pixels;
    pixel_ += pixels;
    const int64_t step = shape_.pixel_step;
    if (pixels == kTilePixels && column_ + kTilePixels <= shape_.width) {
      const std::byte* first = row_start_ + column_ * step;
#pragma GCC unroll 8
      for (int pixel = 0; pixel < kTilePixels; ++pixel) tile.windows[pixel] = first + pixel * step;
      advance(kTilePixels);
      return;
    }
    for (int pixel = 0; pixel < pixels; ++pixel) {
      tile.windows[pixel] = row_start_ + column_ * step;
      advance(1);
    }
    for (int pixel = pixels; pixel < kTilePixels; ++pixel) tile.windows[pixel] = tile.windows[0];
  }

 private:
  NPU_INLINE void advance(int pixels) {
    column_ += pixels;
    if (column_ < shape_.width) return;
    column_ = 0;
    row_start_ += shape_.row_step;
    if (++row_ < shape_.height) return;
    row_ = 0;
    row_start_ += shape_.image_step - shape_.height * shape_.row_step;
  }

  const ConvolutionShape& shape_;
  int64_t pixel_;
  int64_t column_;
  int64_t row_ = 0;
  const std::byte* row_start_;
};

struct ByteProducts {
  using Lane = int32_t;
  NPU_INLINE static Int32s add(Int32s sum, Int32s quad, Int32s weights) {
    return dot4(sum, quad, weights);
  }
};

struct WordProducts {
  using Lane = int32_t;
  NPU_INLINE static Int32s add(Int32s sum, Int32s quad, Int32s weights) {
    return dot2(sum, quad, weights);
  }
};

struct FloatProducts {
  using Lane = float;
  NPU_INLINE static Floats add(Floats sum, Floats quad, Floats weights) {
    return hn::MulAdd(quad, weights, sum);
  }
};

template <class Lane>
struct Operands {
  const int64_t* offsets;
  int64_t quads;
  const Lane* weights;
  const Lane* biases;
};

template <class Lane>
NPU_INLINE Vector<Lane> broadcast_quad(const std::byte* quad) {
  Lane value;
  std::memcpy(&value, quad, sizeof value);
  return hn::Set(kFull<Lane>, value);
}

template <class Products, int kPixels, int kBlocks, class Lane = typename Products::Lane>
[[gnu::noinline]] void multiply(const Tile& tile, const Operands<Lane>& operands, Sums<Lane>& out) {
  const std::byte* windows[kPixels];
  Vector<Lane> sums[kBlocks][kPixels];
#pragma GCC unroll 8
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    windows[pixel] = tile.windows[pixel];
#pragma GCC unroll 4
    for (int block = 0; block < kBlocks; ++block) {
      sums[block][pixel] = hn::Load(kFull<Lane>, operands.biases + block * kLanes);
    }
  }
  const Lane* weights = operands.weights;
  const int64_t* offset = operands.offsets;
  const int64_t* const end = offset + operands.quads;
  do {
    Vector<Lane> factors[kBlocks];
#pragma GCC unroll 4
    for (int block = 0; block < kBlocks; ++block, weights += kLanes) {
      factors[block] = hn::Load(kFull<Lane>, weights);
    }
#pragma GCC unroll 8
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const Vector<Lane> quad = broadcast_quad<Lane>(windows[pixel] + *offset);
#pragma GCC unroll 4
      for (int block = 0; block < kBlocks; ++block) {
        sums[block][pixel] = Products::add(sums[block][pixel], quad, factors[block]);
      }
    }
  } while (++offset != end);
#pragma GCC unroll 4
  for (int block = 0; block < kBlocks; ++block) {
#pragma GCC unroll 8
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      hn::Store(sums[block][pixel], kFull<Lane>, out.lanes[block][pixel]);
    }
  }
}

template <class Products, int kBlocks = kPanelBlocks, class Lane = typename Products::Lane>
NPU_INLINE void multiply_panel(const Tile& tile, int64_t blocks, const Operands<Lane>& operands,
                               Sums<Lane>& sums) {
  if constexpr (kBlocks > 1) {
    if (blocks < kBlocks)
      return multiply_panel<Products, kBlocks - 1>(tile, blocks, operands, sums);
  }
  if (tile.pixels > 4) return multiply<Products, kTilePixels, kBlocks>(tile, operands, sums);
  if (tile.pixels > 1) return multiply<Products, 4, kBlocks>(tile, operands, sums);
  multiply<Products, 1, kBlocks>(tile, operands, sums);
}

// One call's view of the packed memory and of the output.
struct Layer {
  const ConvolutionShape& shape;
  const ConvolutionWork& work;

  template <class Element>
  NPU_INLINE const Element* packed(int64_t position) const {
    return reinterpret_cast<const Element*>(work.packed + position);
  }

  template <class Lane>
  NPU_INLINE Operands<Lane> operands(const Panel& panel) const {
    return {packed<int64_t>(panel.offsets), panel.quads, packed<Lane>(panel.weights),
            packed<Lane>(shape.biases) + panel.first_block * kLanes};
  }

  template <class Element>
  NPU_INLINE Element* output(const Tile& tile, int64_t block) const {
    return reinterpret_cast<Element*>(work.output) +
           (block * shape.pixels + tile.first_pixel) * kLanes;
  }

  template <class Visit>
  NPU_INLINE void for_each_tile(const Visit& visit) const {
    TileWalker walker(shape, work.input, work.first_pixel);
    Tile tile;
    for (int64_t left = work.last_pixel - work.first_pixel; left > 0; left -= kTilePixels) {
      walker.next(left < kTilePixels ? static_cast<int>(left) : kTilePixels, tile);
      visit(tile);
    }
  }
};

alignas(kVectorBytes) constexpr int32_t kNoBiases[kPanelBlocks * kLanes] = {};

// Calls finish(tile, block, sum), where sum(pixel) gives that pixel's lanes.
template <class Finish>
NPU_INLINE void sum_bytes(const Layer& layer, const Finish& finish) {
  Sums<int32_t> sums;
  Sums<int32_t> excess;
  const bool corrected = layer.shape.excess >= 0;
  layer.for_each_tile([&](const Tile& tile) {
    const Panel* panel = layer.work.first_panel;
    if (corrected) {
      multiply_panel<ByteProducts, 1>(tile, 1,
                                      {layer.packed<int64_t>(panel->offsets), panel->quads,
                                       layer.packed<int32_t>(layer.shape.excess), kNoBiases},
                                      excess);
    }
    for (; panel != layer.work.last_panel; ++panel) {
      multiply_panel<ByteProducts>(tile, panel->blocks, layer.operands<int32_t>(*panel), sums);
      for (int64_t block = 0; block < panel->blocks; ++block) {
        if (corrected) {
          finish(tile, panel->first_block + block,
                 [&](int pixel) { return sums.at(block, pixel) - excess.at(0, pixel); });
        } else {
          finish(tile, panel->first_block + block,
                 [&](int pixel) { return sums.at(block, pixel); });
        }
      }
    }
  });
}

template <Scaling kScaling>
void convolve_bytes(const Layer& layer) {
  const ByteOutput bounds = layer.shape.bytes;
  const auto* scales = layer.packed<Scales>(layer.shape.scales);
  sum_bytes(layer, [&](const Tile& tile, int64_t block, const auto& sum) {
    const Rescaler<kScaling> rescale(scales[block]);
    auto* output = layer.output<uint8_t>(tile, block);
    const int pixels = tile.pixels;
    if (pixels == 1) {
      const Int32s only = sum(0);
      store_pixels(requantize(rescale, bounds, only, only, only, only), 1, output);
      return;
    }
#pragma GCC unroll 2
    for (int pixel = 0; pixel < kTilePixels; pixel += 4) {
      if (pixel >= pixels) break;
      store_pixels(
          requantize(rescale, bounds, sum(pixel), sum(pixel + 1), sum(pixel + 2), sum(pixel + 3)),
          pixels - pixel, output + pixel * kLanes);
    }
  });
}

void convolve_bytes(const ConvolutionShape& shape, const ConvolutionWork& work) {
  with_scaling(shape.bytes.scaling,
               [&]<Scaling kScaling>() { convolve_bytes<kScaling>({shape, work}); });
}

void convolve_byte_sums(const ConvolutionShape& shape, const ConvolutionWork& work) {
  const Layer layer{shape, work};
  sum_bytes(layer, [&](const Tile& tile, int64_t block, const auto& sum) {
    auto* output = layer.output<int32_t>(tile, block);
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      hn::StoreU(sum(pixel), kFull<int32_t>, output + pixel * kLanes);
    }
  });
}

NPU_INLINE int16_t finish_word(const ConvolutionShape& shape, const WordScale& scale, int64_t sum) {
  sum = static_cast<int64_t>(static_cast<uint64_t>(sum) + scale.bias);
  float value = 0;  // exact wherever the clamp lets it through
  if (shape.word_rounding == WordRounding::Wide) {
    value = static_cast<float>(rescale_wide(sum, scale.multiplier));
  } else if (shape.word_rounding == WordRounding::Twice) {
    value = static_cast<float>(rescale(static_cast<int32_t>(sum), scale.multiplier));
  } else {
    value = __builtin_rintf(static_cast<float>(sum) * scale.even);
  }
  value += static_cast<float>(shape.word_zero_point);
  value = value > shape.minimum ? value : shape.minimum;
  return static_cast<int16_t>(value < shape.maximum ? value : shape.maximum);
}

void convolve_words(const ConvolutionShape& shape, const ConvolutionWork& work) {
  // So many quads cannot overflow a 32-bit sum.
  constexpr int64_t kSafeQuads = 128;
  const Layer layer{shape, work};
  layer.for_each_tile([&](const Tile& tile) {
    for (const Panel* panel = work.first_panel; panel != work.last_panel; ++panel) {
      int64_t totals[kPanelBlocks][kTilePixels * kLanes] = {};
      Operands<int32_t> operands = layer.operands<int32_t>(*panel);
      for (int64_t left = panel->quads; left > 0; left -= kSafeQuads) {
        Sums<int32_t> sums;
        operands.quads = left < kSafeQuads ? left : kSafeQuads;
        multiply_panel<WordProducts>(tile, panel->blocks, operands, sums);
        operands.offsets += operands.quads;
        operands.weights += operands.quads * panel->blocks * kLanes;
        for (int64_t block = 0; block < panel->blocks; ++block) {
          for (int pixel = 0; pixel < tile.pixels; ++pixel) {
            for (int lane = 0; lane < kLanes; ++lane) {
              totals[block][pixel * kLanes + lane] += sums.lanes[block][pixel][lane];
            }
          }
        }
      }
      for (int64_t block = 0; block < panel->blocks; ++block) {
        const auto* scales =
            layer.packed<WordScale>(shape.scales) + (panel->first_block + block) * kLanes;
        auto* output = layer.output<int16_t>(tile, panel->first_block + block);
        for (int at = 0; at < tile.pixels * kLanes; ++at) {
          output[at] = finish_word(shape, scales[at % kLanes], totals[block][at]);
        }
      }
    }
  });
}

void convolve_floats(const ConvolutionShape& shape, const ConvolutionWork& work) {
  const Layer layer{shape, work};
  Sums<float> sums;
  layer.for_each_tile([&](const Tile& tile) {
    for (const Panel* panel = work.first_panel; panel != work.last_panel; ++panel) {
      multiply_panel<FloatProducts>(tile, panel->blocks, layer.operands<float>(*panel), sums);
      const FloatClamp clamp(shape.minimum, shape.maximum);
      for (int64_t block = 0; block < panel->blocks; ++block) {
        auto* output = layer.output<float>(tile, panel->first_block + block);
#pragma GCC unroll 8
        for (int pixel = 0; pixel < kTilePixels; ++pixel) {
          if (pixel >= tile.pixels) break;
          hn::StoreU(clamp(sums.at(block, pixel)), kFull<float>, output + pixel * kLanes);
        }
      }
    }
  });
}

// Touches only `count` bytes of each side.
template <int kWidth = kVectorBytes>
NPU_INLINE void copy_flipped(const uint8_t* source, uint8_t* destination, int64_t count,
                             uint8_t flip) {
  if (count < kWidth) {
    if constexpr (kWidth > 1) copy_flipped<kWidth / 2>(source, destination, count, flip);
    return;
  }
  const hn::FixedTag<uint8_t, kWidth> tag;
  const auto copy = [&](int64_t at) {
    hn::StoreU(hn::LoadU(tag, source + at) ^ hn::Set(tag, flip), tag, destination + at);
  };
  for (int64_t at = 0; at < count - kWidth; at += kWidth) copy(at);
  copy(count - kWidth);
}

void pad_rows(const PaddingShape& given, const std::byte* input, std::byte* output,
              int64_t first_row, int64_t last_row) {
  const PaddingShape shape = given;
  const UInt8s padding = hn::BitCast(kFull<uint8_t>, hn::Set(kFull<uint32_t>, shape.fill));
  int64_t image = first_row < shape.output_rows ? 0 : first_row / shape.output_rows;
  int64_t row = first_row - image * shape.output_rows;
  for (int64_t index = first_row; index < last_row; ++index) {
    auto* line = reinterpret_cast<uint8_t*>(output) + index * shape.output_pitch;
    const auto fill = [&](int64_t from, int64_t to) {
      for (; from < to; from += kVectorBytes) hn::StoreU(padding, kFull<uint8_t>, line + from);
    };
    const int64_t source_row = row - shape.rows_before;
    if (source_row < 0 || source_row >= shape.input_rows || shape.copied == 0) {
      fill(0, shape.width);
    } else {
      fill(0, shape.before);
      copy_flipped(reinterpret_cast<const uint8_t*>(input) +
                       (image * shape.input_rows + source_row) * shape.input_pitch,
                   line + shape.before, shape.copied, shape.flip);
      fill(shape.before + shape.copied, shape.width);
    }
    if (++row == shape.output_rows) {
      row = 0;
      ++image;
    }
  }
}

}  // namespace

template <>
const ConvolutionKernels Compiled<ConvolutionKernels, kIsa>::kernels = {
    kTilePixels,    kPanelBlocks,    convolve_bytes, convolve_byte_sums,
    convolve_words, convolve_floats, pad_rows};

}  // namespace npu
