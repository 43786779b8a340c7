// SPDX-License-Identifier: MIT
#include "firmware/kernels/convolution.h"

#include <type_traits>

#include "firmware/kernels/epilogue.h"

namespace npu {
namespace {

// A tile's sums fill most of the registers.
constexpr int kTilePixels = kIsa == Isa::Avx512Vnni ? 8 : 4;
constexpr int kPanelBlocks = kIsa == Isa::Portable ? 1 : 3;
constexpr int kBandPixels = 128;
// Weights lie in the order of their use, through all layers, so the ones this far on come next.
constexpr int kPrefetchBytes = 48 << 10;

// Neighbouring output pixels, which every panel passes over while their input is in the cache.
struct Band {
  // Where each pixel's window starts. After the last come spare ones, for a short tile.
  const std::byte* windows[kBandPixels + kTilePixels];
  int32_t excess[kBandPixels + kTilePixels];
  int pixels;
  bool has_excess;
};

class WindowWalker {
 public:
  WindowWalker(const ConvolutionShape& shape, const std::byte* input, int64_t pixel)
      : shape_(shape), column_(pixel), row_start_(input) {
    if (pixel < shape.width) return;
    const int64_t row = pixel / shape.width;
    column_ = pixel % shape.width;
    row_ = row % shape.height;
    row_start_ += row / shape.height * shape.image_step + row_ * shape.row_step;
  }

  NPU_INLINE void fill(Band& band) {
    const auto tag = kFull<uint64_t>;
    const Vector<uint64_t> steps =
        hn::BitCast(tag, hn::MulEven(hn::BitCast(kFull<uint32_t>, hn::Iota(tag, 0)),
                                     hn::Set(kFull<uint32_t>, shape_.pixel_step)));
    const int pixels = band.pixels;
    for (int done = 0; done < pixels;) {
      const int64_t rest = shape_.width - column_;
      const int count = rest < pixels - done ? static_cast<int>(rest) : pixels - done;
      for (int index = 0; index < count; index += kLanes / 2) {
        const auto first =
            reinterpret_cast<uintptr_t>(row_start_) + (column_ + index) * shape_.pixel_step;
        const Spilled<uint64_t> windows(hn::Set(tag, first) + steps);
        std::memcpy(static_cast<void*>(band.windows + done + index), windows.lanes, sizeof windows);
      }
      done += count;
      advance(count);
    }
    for (int spare = 0; spare < 3; ++spare) band.windows[pixels + spare] = band.windows[0];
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
  int64_t column_;
  int64_t row_ = 0;
  const std::byte* row_start_;
};

template <class Visit>
NPU_INLINE void for_each_band(const ConvolutionShape& shape, const ConvolutionWork& work,
                              const Visit& visit) {
  WindowWalker walker(shape, work.input, work.first_pixel);
  Band band;
  band.has_excess = false;
  for (int64_t pixel = work.first_pixel; pixel < work.last_pixel; pixel += band.pixels) {
    const int64_t left = work.last_pixel - pixel;
    band.pixels = left < kBandPixels ? static_cast<int>(left) : kBandPixels;
    walker.fill(band);
    visit(band, pixel - work.first_pixel);
  }
}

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

struct Operands {
  const int64_t* offsets;
  int64_t quads;
  const Header* headers;
  const std::byte* weights;

  NPU_INLINE static Operands of(const Panel& panel, const std::byte* packed) {
    return {reinterpret_cast<const int64_t*>(packed + panel.offsets), panel.quads,
            reinterpret_cast<const Header*>(packed + panel.headers),
            packed + panel.headers + panel.blocks * sizeof(Header)};
  }
};

template <class Lane>
NPU_INLINE Vector<Lane> broadcast_quad(const void* quad) {
  Lane value;
  std::memcpy(&value, quad, sizeof value);
  return hn::Set(kFull<Lane>, value);
}

// The sums of the tile that starts at a band's `first` pixel.
template <class Products, int kPixels, int kBlocks, class Lane = typename Products::Lane>
NPU_INLINE void multiply(const Band& band, int first, const Operands& operands, int64_t ahead,
                         Vector<Lane> (&sums)[kBlocks][kPixels]) {
  const std::byte* windows[kPixels];
#pragma GCC unroll 8
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    windows[pixel] = band.windows[first + pixel];
#pragma GCC unroll 4
    for (int block = 0; block < kBlocks; ++block) {
      sums[block][pixel] =
          hn::BitCast(kFull<Lane>, hn::Load(kFull<int32_t>, operands.headers[block].biases));
    }
  }
  const auto* weights = reinterpret_cast<const Lane*>(operands.weights);
  const int64_t* offset = operands.offsets;
  const int64_t* const end = offset + operands.quads;
  do {
    if (kBlocks > 1 && kPixels > 1) __builtin_prefetch(weights + ahead, 0, 2);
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
}

// For up to four pixels, with the sums in memory.
template <class Products, int kBlocks, class Lane = typename Products::Lane>
[[gnu::noinline]] void multiply_short(const Band& band, int first, const Operands& operands,
                                      Vector<Lane> (*out)[4]) {
  const auto multiply_and_store = [&]<int kPixels>() __attribute__((always_inline)) {
    Vector<Lane> sums[kBlocks][kPixels];
    multiply<Products>(band, first, operands, 0, sums);
#pragma GCC unroll 12
    for (int index = 0; index < 4 * kBlocks; ++index)
      out[index / 4][index % 4] = sums[index / 4][index % kPixels];
  };
  if (first + 1 == band.pixels) return multiply_and_store.template operator()<1>();
  multiply_and_store.template operator()<4>();
}

// The epilogues. Each stores the first `count` of a block's kPixels sums, which come in fours.
struct ToBytes {
  using Products = ByteProducts;
  static constexpr int kPixelBytes = kLanes;
  ByteOutput bounds;

  template <int kPixels>
  NPU_INLINE void operator()(const Header& header, const Int32s (&sums)[kPixels], int count,
                             std::byte* output) const {
    with_scaling(header.scaling, [&]<Scaling kScaling>() __attribute__((always_inline)) {
      const Rescaler<kScaling> rescale(header.scales);
#pragma GCC unroll 2
      for (int pixel = 0; pixel < kPixels; pixel += 4) {
        store_pixels(requantize(rescale, bounds, sums[pixel], sums[pixel + 1], sums[pixel + 2],
                                sums[pixel + 3]),
                     count, reinterpret_cast<uint8_t*>(output) + pixel * kLanes);
      }
    });
  }
};

// Stores change(sum) for each pixel.
template <class LaneProducts, class Change>
struct ToLanes {
  using Products = LaneProducts;
  using Lane = typename Products::Lane;
  static constexpr int kPixelBytes = kVectorBytes;
  Change change;

  template <int kPixels>
  NPU_INLINE void operator()(const Header& /*header*/, const Vector<Lane> (&sums)[kPixels],
                             int count, std::byte* output) const {
#pragma GCC unroll 8
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      if (pixel >= count) break;
      hn::Store(change(sums[pixel]), kFull<Lane>, reinterpret_cast<Lane*>(output) + pixel * kLanes);
    }
  }
};

template <int kPixels, class Sum>
NPU_INLINE void subtract_excess(const Band& band, int first, Sum (&sums)[kPixels]) {
  if constexpr (std::is_same_v<Sum, Int32s>) {
    if (!band.has_excess) return;
#pragma GCC unroll 8
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      sums[pixel] -= broadcast_quad<int32_t>(band.excess + first + pixel);
    }
  }
}

template <int kBlocks, class Epilogue>
[[gnu::noinline]] void convolve_panel(const Band& band, const Operands& given,
                                      const Epilogue& epilogue, std::byte* output,
                                      int64_t block_step) {
  using Products = typename Epilogue::Products;
  using Sum = Vector<typename Products::Lane>;
  const Operands operands = given;
  const Epilogue finish = epilogue;
  const int pixels = band.pixels;
  int first = 0;
  // A tile prefetches one vector in each row of weights, and the next tile its neighbour.
  for (int turn = 0; first + kTilePixels <= pixels; first += kTilePixels) {
    Sum sums[kBlocks][kTilePixels];
    multiply<Products>(band, first, operands, kPrefetchBytes / kQuadBytes + turn * kLanes, sums);
    turn = turn + 1 == kBlocks ? 0 : turn + 1;
#pragma GCC unroll 4
    for (int block = 0; block < kBlocks; ++block) {
      subtract_excess(band, first, sums[block]);
      finish(operands.headers[block], sums[block], kTilePixels,
             output + block * block_step + first * Epilogue::kPixelBytes);
    }
  }
  for (; first < pixels; first += 4) {
    Sum sums[kBlocks][4];
    multiply_short<Products, kBlocks>(band, first, given, sums);
#pragma GCC unroll 1
    for (int block = 0; block < kBlocks; ++block) {
      subtract_excess(band, first, sums[block]);
      finish(operands.headers[block], sums[block], pixels - first,
             output + block * block_step + first * Epilogue::kPixelBytes);
    }
  }
}

// Calls visit.operator()<blocks>().
template <int kBlocks = kPanelBlocks, class Visit>
NPU_INLINE void with_blocks(int64_t blocks, const Visit& visit) {
  if constexpr (kBlocks > 1) {
    if (blocks < kBlocks) return with_blocks<kBlocks - 1>(blocks, visit);
  }
  visit.template operator()<kBlocks>();
}

void find_excess(const ConvolutionShape& shape, const ConvolutionWork& work, Band& band) {
  const Panel& first = *work.first_panel;
  const Operands operands =
      Operands::of({0, 1, first.quads, first.offsets, shape.excess}, work.packed);
  for (int spare = 3; spare < kTilePixels; ++spare)
    band.windows[band.pixels + spare] = band.windows[0];
  for (int pixel = 0; pixel < band.pixels; pixel += kTilePixels) {
    Int32s sums[1][kTilePixels];
    multiply<ByteProducts>(band, pixel, operands, 0, sums);
#pragma GCC unroll 8
    for (int index = 0; index < kTilePixels; ++index)
      band.excess[pixel + index] = hn::GetLane(sums[0][index]);
  }
  band.has_excess = true;
}

template <class Epilogue>
NPU_INLINE void convolve(const ConvolutionShape& shape, const ConvolutionWork& work,
                         const Epilogue& epilogue) {
  for_each_band(shape, work, [&](Band& band, int64_t pixel) {
    if (shape.excess >= 0) find_excess(shape, work, band);
    std::byte* output = work.output + pixel * Epilogue::kPixelBytes;
    for (const Panel* panel = work.first_panel; panel != work.last_panel; ++panel) {
      with_blocks(panel->blocks, [&]<int kBlocks>() {
        convolve_panel<kBlocks>(band, Operands::of(*panel, work.packed), epilogue, output,
                                work.block_step);
      });
      output += panel->blocks * work.block_step;
    }
  });
}

void convolve_bytes(const ConvolutionShape& shape, const ConvolutionWork& work) {
  const RoundingDown rounding(shape.bytes.scaling != Scaling::Even);
  convolve(shape, work, ToBytes{shape.bytes});
}

void convolve_byte_sums(const ConvolutionShape& shape, const ConvolutionWork& work) {
  const auto unchanged = [](Int32s sums) { return sums; };
  convolve(shape, work, ToLanes<ByteProducts, decltype(unchanged)>{unchanged});
}

void convolve_floats(const ConvolutionShape& shape, const ConvolutionWork& work) {
  convolve(shape, work, ToLanes<FloatProducts, FloatClamp>{{shape.minimum, shape.maximum}});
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

// Up to four pixels of one panel, with 64-bit sums.
void convolve_word_tile(const ConvolutionShape& shape, const Band& band, int first, int64_t blocks,
                        Operands operands, std::byte* output, int64_t block_step) {
  // So many quads cannot overflow a 32-bit sum.
  constexpr int64_t kSafeQuads = 128;
  int64_t totals[kPanelBlocks][4 * kLanes] = {};
  for (int64_t left = operands.quads; left > 0; left -= kSafeQuads) {
    Int32s sums[kPanelBlocks][4];
    operands.quads = left < kSafeQuads ? left : kSafeQuads;
    with_blocks(blocks, [&]<int kBlocks>() {
      multiply_short<WordProducts, kBlocks>(band, first, operands, sums);
    });
    operands.offsets += operands.quads;
    operands.weights += operands.quads * blocks * kVectorBytes;
    for (int64_t index = 0; index < blocks * 4; ++index) {
      const Spilled<int32_t> lanes(sums[index / 4][index % 4]);
      for (int lane = 0; lane < kLanes; ++lane)
        totals[index / 4][index % 4 * kLanes + lane] += lanes.lanes[lane];
    }
  }
  const int count = (band.pixels - first < 4 ? band.pixels - first : 4) * kLanes;
  for (int64_t block = 0; block < blocks; ++block) {
    const auto* scales = reinterpret_cast<const WordScale*>(&operands.headers[block].scales);
    auto* words = reinterpret_cast<int16_t*>(output + block * block_step) + first * kLanes;
    for (int at = 0; at < count; ++at)
      words[at] = finish_word(shape, scales[at % kLanes], totals[block][at]);
  }
}

void convolve_words(const ConvolutionShape& shape, const ConvolutionWork& work) {
  for_each_band(shape, work, [&](const Band& band, int64_t pixel) {
    std::byte* output = work.output + pixel * kLanes * sizeof(int16_t);
    for (const Panel* panel = work.first_panel; panel != work.last_panel; ++panel) {
      for (int first = 0; first < band.pixels; first += 4) {
        convolve_word_tile(shape, band, first, panel->blocks, Operands::of(*panel, work.packed),
                           output, work.block_step);
      }
      output += panel->blocks * work.block_step;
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
