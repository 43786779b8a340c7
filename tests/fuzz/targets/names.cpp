// SPDX-License-Identifier: MIT
// The names of types, axes and layouts, and the conversions that they then describe. The input is
// three lines, one for each, and then numbers.
#include <ranges>

#include "tensor/axes.h"
#include "tensor/conversion.h"
#include "tests/fuzz/support/target.h"

using namespace npu;
using namespace npu::fuzz;

namespace {

constexpr int64_t kMostBytes = 1 << 16;

std::string_view take_line(std::span<const uint8_t>& input) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  const std::string_view line = text.substr(0, text.find('\n'));
  input = input.subspan(std::min(line.size() + 1, input.size()));
  return line;
}

// There and back again, between allocations of exactly the stated sizes.
void convert(const Shape& shape, const Format& format) {
  const Format dense{format.type};
  const int64_t size = geometry_of(format.type, shape, format.layout).size;
  if (size > kMostBytes) return;
  const std::vector<uint8_t> original = noise(1, geometry_of(format.type, shape).size);
  std::vector<std::byte> arranged(size);
  std::vector<uint8_t> restored(original.size());
  Conversion(shape, dense, format, nullptr, default_isa())
      .run(reinterpret_cast<const std::byte*>(original.data()), arranged.data());
  Conversion(shape, format, dense, nullptr, default_isa())
      .run(arranged.data(), reinterpret_cast<std::byte*>(restored.data()));
  expect(!format.type.fills_bytes() || restored == original, "a layout loses no element");
}

void try_layout(DataType type, std::string_view letters, std::string_view name, Choices& choices) {
  const int rank =
      letters.empty() ? choices.between(0, 3) : std::min<int>(letters.size(), kMaxRank);
  const std::string axes = letters.empty() ? "" : parse_axes(letters, rank);
  Shape shape;
  for (int axis = 0; axis < rank; ++axis)
    shape.push_back(choices.usually(1, choices.pick({3, 40})));
  if (!accepts([&] { shape.elements(); })) return;
  accepts([&] { named_extents(shape, axes); });
  Layout layout = choices.one_in(8) ? device_layout(type, shape, axes, choices.usually(1, 16))
                                    : parse_layout(name, rank, axes);
  layout_name(layout, rank, axes);
  if (choices.one_in(4)) layout = with_row_pitch(layout, rank, axes, choices.usually(0, 999));
  if (choices.one_in(4)) {
    layout = with_row_alignment(layout, type, shape, axes, choices.usually(1, 64));
  }
  convert(shape, {type, layout});
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::span input(data, size);
  const std::string_view type_name = take_line(input);
  const std::string_view axes = take_line(input);
  const std::string_view layout = take_line(input);
  Choices choices(input);

  DataType type = kInt8;
  if (accepts([&] { type = parse_data_type(type_name); })) {
    expect(parse_data_type(to_string(type)) == type, "a type's name gives the same type");
  }
  accepts([&] { try_layout(type, axes, layout, choices); });
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  if (seed % 16 != 0) return LLVMFuzzerMutate(data, size, capacity);
  const std::vector<uint8_t> decisions = noise(seed, 48);
  Choices choices(decisions);
  const DataType type{static_cast<TypeCode>(choices.between(0, 18)),
                      static_cast<uint8_t>(1 << choices.between(0, 6)),
                      static_cast<uint16_t>(choices.pick({1, 1, 1, 4, -4}))};
  std::string text = to_string(type);
  text += choices.pick({"\nNHWC\n", "\nnchw\n", "\nNWC\n", "\nNDHWC\n", "\nC\n", "\n\n"});
  text += choices.pick({"NCHW\n", "NHWC\n", "NC16HW16\n", "NCHW4c\n", "WH3CN3\n", "declared\n"});
  text.append(decisions.begin(), decisions.end());
  return replace_input(std::as_bytes(std::span(text)), data, size, capacity);
}
