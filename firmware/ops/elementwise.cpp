// SPDX-License-Identifier: MIT
#include "firmware/ops/elementwise.h"

#include <numeric>

#include "firmware/ops/fixed_point.h"
#include "firmware/ops/lookup.h"
#include "firmware/ops/region.h"
#include "firmware/program/node.h"

namespace npu {
namespace {

constexpr size_t kMaxInputs = 3;
// Small enough that the inputs of a chunk stay in the first-level cache.
constexpr int64_t kChunkBytes = 4096;
constexpr double kPairNanoseconds = 0.4;
// Smaller tensors do not repay the making of a table of pairs.
constexpr int64_t kPairTableElements = 4096;

// An input that has fewer elements than the output is spread out a chunk at a time, so that row
// functions need know nothing of broadcasting.
struct Source {
  Place place;
  Walk walk;  // over pieces; operand 1 is this input
  int64_t element_bytes = 0;
  int64_t piece = 1;  // consecutive elements that move together
  bool whole = false;

  // `repeated` remembers the piece that fills the buffer, which the next chunk often needs too.
  // No chunk is longer than the one before it.
  const std::byte* fetch(const Frame& frame, int64_t first, int64_t count, std::byte* buffer,
                         const std::byte*& repeated) const {
    if (whole) return frame.at(place + first * element_bytes);
    const int64_t bytes = piece * element_bytes;
    const int64_t stride = walk.inner().strides[1];
    std::byte* end = buffer;
    for (Walk::Rows row(walk, first / piece, (first + count) / piece); row.next();) {
      const std::byte* start = frame.at(place + row.offset(1));
      const bool only_row = row.count() * piece == count;
      if (only_row && (stride == bytes || row.count() == 1)) return start;
      if (only_row && start == repeated) break;
      repeated = only_row && stride == 0 ? start : nullptr;
      copy_pieces(start, stride, end, bytes, bytes, row.count());
      end += row.count() * bytes;
    }
    return buffer;
  }
};

Source make_source(const Region& input, int64_t element_bytes, const Region& output, int64_t lanes,
                   int64_t chunk) {
  const int64_t lane_stride = input.storage == Storage::Blocked ? element_bytes : 0;
  Walk cell;
  cell.add_outer({lanes, {output.cell_bytes / lanes, lane_stride}});
  Source source{input.place, walk_over(std::array{output, input.broadcast_like(output)}, cell),
                element_bytes};
  const Walk::Axis run = source.walk.inner();
  const bool consecutive = run.strides[1] == element_bytes || run.extent == 1;
  source.whole = consecutive && run.extent == source.walk.positions();
  if (consecutive && !source.whole && run.extent <= chunk) {
    source.piece = run.extent;
    source.walk.drop_inner();
  }
  return source;
}

bool suits_blocks(const Tensor& tensor) {
  return tensor.type == kFloat32 || (tensor.quantized() && tensor.type.bits <= 16);
}

Storage storage_for(const Node& node, const Plan& plan) {
  const Shape& shape = node.output().shape;
  const int64_t channels = channels_of(shape);
  // With few channels, most of each block would be padding.
  if (channels == 1 || 8 * channels <= plan.block() || !suits_blocks(node.output())) {
    return Storage::Dense;
  }
  bool blocked = false;
  for (size_t index = 0; index < node.operation.inputs.size(); ++index) {
    if (!suits_blocks(node.input(index))) return Storage::Dense;
    blocked |= node.input(index).shape.elements() == shape.elements() &&
               plan.storage(node.input_id(index)) == Storage::Blocked;
  }
  return blocked ? Storage::Blocked : Storage::Dense;
}

// An input that is the same in every channel is spread from its Dense form.
Storage input_storage(const Tensor& input, Storage storage) {
  return channels_of(input.shape) == 1 ? Storage::Dense : storage;
}

RowCodings codings_of(const Node& node, const Plan& plan, Storage storage) {
  RowCodings codings{.isa = plan.isa(), .output = output_coding(node, storage)};
  for (size_t index = 0; index < node.operation.inputs.size(); ++index) {
    codings.inputs[index] = coding_of(node.input(index), input_storage(node.input(index), storage));
  }
  return codings;
}

bool is_function_of_bytes(const Node& node) {
  for (size_t index = 0; index < node.operation.inputs.size(); ++index) {
    if (node.input(index).type.bits != 8 || !node.input(index).quantized()) return false;
  }
  return node.output().type.bits == 8;
}

// The only input that is not a constant scalar, if there is just one.
TensorId sole_variable(const Node& node) {
  TensorId variable = kAbsent;
  for (const TensorId id : node.operation.inputs) {
    const Tensor& tensor = node.program.tensors[id];
    if ((tensor.constant && tensor.shape.elements() == 1) || id == variable) continue;
    if (variable != kAbsent) return kAbsent;
    variable = id;
  }
  return variable;
}

// An absent source takes each value in turn, from `first` on.
void tabulate(const RowFunction& function, std::span<const std::byte* const> sources, uint8_t first,
              void* results) {
  std::array<ByteTable, kMaxInputs> values{};
  std::array<const std::byte*, kMaxInputs> inputs{};
  for (size_t index = 0; index < sources.size(); ++index) {
    if (sources[index] != nullptr) {
      values[index].fill(std::to_integer<uint8_t>(*sources[index]));
    } else {
      std::iota(values[index].begin(), values[index].end(), first);
    }
    inputs[index] = reinterpret_cast<const std::byte*>(values[index].data());
  }
  function.run(inputs.data(), static_cast<std::byte*>(results), sizeof(ByteTable));
}

void lower_as_table(const Node& node, Plan& plan, TensorId variable, const RowFunction& function) {
  std::vector<TensorId> scalars = node.operation.inputs;
  std::replace(scalars.begin(), scalars.end(), variable, kAbsent);
  const auto lowest = static_cast<uint8_t>(blocked_bias(node.program.tensors[variable].type));
  lower_byte_function(node, plan, variable, scalars, [=](auto sources) {
    ByteTable table;
    tabulate(function, sources, lowest, table.data());
    return table;
  });
}

// The result for every pair of bytes.
Place prepare_pair_table(Plan& plan, const RowFunction& function) {
  return plan.prepared(256 * 256, {}, 256, [=](auto, std::byte* table, int64_t row) {
    const auto left = static_cast<std::byte>(row);
    tabulate(function, std::array<const std::byte*, 2>{&left, nullptr}, 0, table + 256 * row);
  });
}

void look_up_pairs(const std::byte* table, const std::byte* left, const std::byte* right,
                   std::byte* output, int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    output[index] =
        table[std::to_integer<size_t>(left[index]) << 8 | std::to_integer<size_t>(right[index])];
  }
}

void add_rows(const Node& node, Plan& plan, Storage storage, const RowFunction& function,
              Place pair_table) {
  const size_t inputs = node.operation.inputs.size();
  const int64_t output_bytes = node.output().type.bytes();
  int64_t widest = output_bytes;
  for (size_t index = 0; index < inputs; ++index) {
    widest = std::max(widest, node.input(index).type.bytes());
  }
  const Region output = write_region(plan, node.program, node.output_id(), storage);
  std::vector<Source> sources;
  // Pieces span inner axes of one shape, so the longest is a multiple of the others.
  int64_t granule = 1;
  for (size_t index = 0; index < inputs; ++index) {
    const Tensor& input = node.input(index);
    sources.push_back(make_source(
        read_region(plan, node.program, node.input_id(index), input_storage(input, storage)),
        input.type.bytes(), output, output.cell_bytes / output_bytes, kChunkBytes / widest));
    granule = std::max(granule, sources.back().piece);
  }
  const bool all_whole = std::all_of(sources.begin(), sources.end(),
                                     [](const Source& source) { return source.whole; });
  const int64_t chunk = all_whole ? INT32_MAX : kChunkBytes / widest / granule * granule;

  plan.add_step(share_out(
      output.bytes() / output_bytes / granule,
      (pair_table ? kPairNanoseconds : function.element_nanoseconds) * static_cast<double>(granule),
      [=, run = function.run, to = output.place](const Frame& frame, int64_t first, int64_t last) {
        std::array<const std::byte*, kMaxInputs> rows{};
        std::array<const std::byte*, kMaxInputs> repeated{};
        for (int64_t start = first * granule; start < last * granule; start += chunk) {
          const int64_t count = std::min(chunk, last * granule - start);
          for (size_t index = 0; index < inputs; ++index) {
            rows[index] = sources[index].fetch(
                frame, start, count, frame.workspace + index * kChunkBytes, repeated[index]);
          }
          std::byte* results = frame.at(to + start * output_bytes);
          if (pair_table) {
            look_up_pairs(frame.at(pair_table), rows[0], rows[1], results, count);
          } else {
            run(rows.data(), results, count);
          }
        }
      },
      static_cast<int64_t>(inputs) * kChunkBytes));
}

}  // namespace

void lower_elementwise(const Node& node, Plan& plan,
                       RowFunction (*make)(const Node&, const RowCodings&)) {
  const bool of_bytes = is_function_of_bytes(node);
  if (const TensorId variable = sole_variable(node);
      of_bytes && variable != kAbsent && node.output().quantized()) {
    lower_as_table(node, plan, variable, make(node, codings_of(node, plan, Storage::Dense)));
    return;
  }
  const Storage storage = storage_for(node, plan);
  const RowFunction function = make(node, codings_of(node, plan, storage));
  const bool by_pairs = of_bytes && node.operation.inputs.size() == 2 &&
                        function.element_nanoseconds > 2 * kPairNanoseconds &&
                        node.output().shape.elements() >= kPairTableElements;
  add_rows(node, plan, storage, function, by_pairs ? prepare_pair_table(plan, function) : Place{});
}

}  // namespace npu
