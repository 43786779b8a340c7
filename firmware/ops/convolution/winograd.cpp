// SPDX-License-Identifier: MIT
// A float 3x3 convolution as 16 matrix products between two transforms, a band of patches at a
// time.

#include "firmware/kernels/winograd.h"

#include "base/arithmetic.h"
#include "firmware/kernels/convolution.h"
#include "firmware/ops/convolution/layer.h"
#include "firmware/program/plan.h"

namespace npu::convolution {
namespace {

// With fewer, the transforms cost what the products save, or the larger weights do.
constexpr int64_t kLeastChannels = 16;
constexpr int64_t kLeastPatches = 16;
// The term that goes into each of a patch's outputs once, and so carries the bias.
constexpr int kCentreTerm = 5;
constexpr int64_t kCachedWeightBytes = 512 << 10;

int64_t patches_of(const Window& window) {
  return window.batch * divide_up(window.rows.output, 2) * divide_up(window.columns.output, 2);
}

// Where things lie. A "group" is some blocks of outputs, and has a panel for each term.
struct Arrangement {
  Arrangement(const Layer& layer, Isa isa)
      : lanes(lanes_of(isa)),
        vector_bytes(lanes * kQuadBytes),
        input_blocks(divide_up(layer.channels, lanes)),
        group_blocks(kernels_for<ConvolutionKernels>(isa).panel_blocks) {
    const int64_t blocks = divide_up(layer.outputs, lanes);
    const int64_t block_bytes = (kHeaderVectors + layer.channels) * vector_bytes;
    band = kWinogradTerms * blocks * block_bytes <= kCachedWeightBytes ? 16 : 32;
    // The odd vector keeps a patch's terms out of each other's cache sets.
    plane_bytes = (band + 1) * vector_bytes;
    const int64_t table_bytes = round_up(layer.channels * 8, kBufferAlignment);
    packed_bytes = kWinogradTerms * table_bytes;
    groups = divide_up(blocks, group_blocks);
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t first = blocks * group / groups;
      const int64_t count = blocks * (group + 1) / groups - first;
      for (int term = 0; term < kWinogradTerms; ++term) {
        panels.push_back({first, count, layer.channels, term * table_bytes, packed_bytes});
        packed_bytes += count * block_bytes;
      }
    }
  }

  const Panel* panels_of(int64_t group) const { return &panels[group * kWinogradTerms]; }
  int64_t input_term_bytes() const { return input_blocks * plane_bytes; }

  int64_t lanes;
  int64_t vector_bytes;
  int64_t input_blocks;
  int64_t group_blocks;
  int64_t groups;
  int64_t band;         // patches
  int64_t plane_bytes;  // of one term of one block, for a band
  int64_t packed_bytes;
  std::vector<Panel> panels;
};

void fill_offsets(const Arrangement& at, std::byte* packed) {
  for (int term = 0; term < kWinogradTerms; ++term) {
    const Panel& panel = at.panels[term];
    auto* offsets = reinterpret_cast<int64_t*>(packed + panel.offsets);
    for (int64_t channel = 0; channel < panel.quads; ++channel) {
      offsets[channel] = term * at.input_term_bytes() + channel / at.lanes * at.plane_bytes +
                         channel % at.lanes * kQuadBytes;
    }
  }
}

void fill_group(const Layer& layer, const Arrangement& at, Isa isa, Elements elements,
                std::byte* packed, int64_t group) {
  const Panel& panel = *at.panels_of(group);
  auto* headers = reinterpret_cast<float*>(packed + panel.headers);
  const int64_t term_step = (kHeaderVectors + panel.quads) * panel.blocks * at.lanes;
  const auto transform = kernels_for<WinogradKernels>(isa).transform_weights;
  for (int64_t block = 0; block < panel.blocks; ++block) {
    const int64_t first = (panel.first_block + block) * at.lanes;
    const int64_t count = std::min(at.lanes, layer.outputs - first);
    for (int64_t lane = 0; lane < count; ++lane) {
      headers[kCentreTerm * term_step + block * kHeaderVectors * at.lanes + lane] =
          layer.float_bias(elements, first + lane);
    }
    const float* weights = reinterpret_cast<const float*>(elements[0]) + first * 9 * layer.channels;
    alignas(kBufferAlignment) float taps[9 * lanes_of(Isa::Avx512Vnni)] = {};
    for (int64_t channel = 0; channel < layer.channels; ++channel) {
      for (int64_t lane = 0; lane < count; ++lane) {
        for (int tap = 0; tap < 9; ++tap) {
          taps[tap * at.lanes + lane] = weights[(lane * 9 + tap) * layer.channels + channel];
        }
      }
      transform(taps, headers + ((kHeaderVectors + channel) * panel.blocks + block) * at.lanes,
                term_step);
    }
  }
}

struct Places {
  Place packed;
  Place input;
  Place addend;
  Place output;
};

// The workspace holds a band's terms for all the input's blocks, and then for one group's.
void convolve_band(const WinogradShape& shape, const Arrangement& at, Isa isa, const Places& places,
                   const Frame& frame, int64_t band, int64_t first_group, int64_t last_group) {
  const auto& kernels = kernels_for<WinogradKernels>(isa);
  const int64_t first = band * at.band;
  const int64_t count = std::min(at.band, patches_of(shape.window) - first);
  const auto patches = [&](std::byte* terms, int64_t block, int64_t blocks) {
    return Patches{first, count, reinterpret_cast<float*>(terms + block * at.plane_bytes),
                   blocks * at.plane_bytes / kQuadBytes};
  };
  for (int64_t block = 0; block < at.input_blocks; ++block) {
    kernels.transform_inputs(
        shape,
        frame.at<float>(places.input + block * shape.window.input_pixels() * at.vector_bytes),
        patches(frame.workspace, block, at.input_blocks));
  }

  std::byte* products = frame.workspace + kWinogradTerms * at.input_term_bytes();
  const ConvolutionShape row{.height = 1,
                             .width = at.band,
                             .pixel_step = at.vector_bytes,
                             .minimum = Clamp{}.minimum,
                             .maximum = Clamp{}.maximum};
  for (int64_t group = first_group; group < last_group; ++group) {
    const Panel* panel = at.panels_of(group);
    kernels_for<ConvolutionKernels>(isa).floats(
        row, {frame.workspace, frame.at(places.packed), products, at.plane_bytes, panel,
              panel + kWinogradTerms, 0, count});
    for (int64_t block = 0; block < panel->blocks; ++block) {
      const int64_t plane =
          (panel->first_block + block) * shape.window.output_pixels() * at.vector_bytes;
      kernels.transform_outputs(shape, patches(products, block, panel->blocks),
                                places.addend ? frame.at<float>(places.addend + plane) : nullptr,
                                frame.at<float>(places.output + plane));
    }
  }
}

}  // namespace

bool suits_winograd(const Layer& layer) {
  const auto suits = [](const Sweep& sweep) {
    return sweep.taps == 3 && sweep.stride == 1 && sweep.dilation == 1 && sweep.output >= 4;
  };
  return layer.is_float() && layer.groups == 1 && suits(layer.window.rows) &&
         suits(layer.window.columns) && std::min(layer.channels, layer.outputs) >= kLeastChannels &&
         patches_of(layer.window) >= kLeastPatches;
}

void lower_winograd(const Layer& layer, Plan& plan) {
  const Isa isa = plan.isa();
  const Arrangement at(layer, isa);
  const WinogradShape shape{layer.window, divide_up(layer.window.rows.output, 2),
                            divide_up(layer.window.columns.output, 2), layer.minimum,
                            layer.maximum};
  const Places places{plan.prepared(at.packed_bytes, layer.parameters, at.groups,
                                    [=](Elements elements, std::byte* packed, int64_t group) {
                                      if (group == 0) fill_offsets(at, packed);
                                      fill_group(layer, at, isa, elements, packed, group);
                                    }),
                      plan.read(layer.input, Storage::Blocked),
                      layer.addend == kAbsent ? Place{} : plan.read(layer.addend, Storage::Blocked),
                      plan.write(layer.output, Storage::Blocked)};

  const int64_t patches = patches_of(layer.window);
  const double vectors = static_cast<double>(patches * kWinogradTerms * (layer.channels + 4)) *
                         static_cast<double>(divide_up(layer.outputs, at.lanes));
  plan.add_step({.units = divide_up(patches, at.band) * at.groups,
                 .nanoseconds = vectors * (isa == Isa::Portable ? 2 : 0.17),
                 .workspace = kWinogradTerms * (at.input_blocks + at.group_blocks) * at.plane_bytes,
                 .run = [=](const Frame& frame, int64_t first, int64_t last) {
                   for_each_line(first, last, at.groups,
                                 [&](int64_t band, int64_t from, int64_t to) {
                                   convolve_band(shape, at, isa, places, frame, band, from, to);
                                 });
                 }});
}

}  // namespace npu::convolution
