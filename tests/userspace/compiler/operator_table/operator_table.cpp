// SPDX-License-Identifier: MIT
// Prints docs/operators.md.
#include <string>

#include "firmware/program/node.h"
#include "userspace/compiler/onnx/importer.h"
#include "userspace/compiler/tflite/importer.h"

namespace {

constexpr char kPage[] = R"(# Operators

`make operator-page` writes this page from the importers' own tables. A model with any other
operator is refused when it is loaded, with one line for each such node; nothing falls back to
another runtime.

## TensorFlow Lite

{}

Activations may be int8, uint8, int16 or float32. Weights may also be float16, or int8 with float
activations. Integer results equal those of TensorFlow Lite 2.19.1's reference kernels.

## ONNX

{}

- Opsets 7 to 29.
- Tensors may be float32, float16, bool, int8, uint8, int16, uint16, int32 or int64, of rank 8 at
  most. float16 is computed in float32.
- Convolutions and pools have one or two spatial axes. Training mode is refused.
- An operand that decides a shape must be a constant, or be computed from constants and shapes.
- An `If` on such a constant keeps one branch. Any other runs both, which must agree in shape.
- 8-bit QDQ and QOperator models with constant scales run on the integer kernels, and round to
  even. A result can be a step from ONNX Runtime's where that computes in float32.
  `DynamicQuantizeLSTM` keeps its activations in float32.
- Images are kept with their channels last, so `--select` and `--dump` know such an intermediate
  tensor as `NAME.rearranged`.
- External data must lie below the model's folder, links included.
- A symbolic first axis is the batch: 1, unless `--batch` says otherwise. Any other symbolic
  dimension needs `--dim NAME=VALUE`.

## The device

{}

Both formats are lowered to these, which [npu_program.fbs](../uapi/npu_program.fbs) defines. The
compiler computes what is constant, cancels transposes, moves pads, clamps and batch normalisations
into convolutions, and makes one table of each chain of functions of an 8-bit tensor.
`npu info MODEL` lists what is left.
)";

std::string paragraph(const std::vector<std::string_view>& names) {
  constexpr size_t kColumns = 100;
  std::string text;
  size_t line_start = 0;
  for (const std::string_view name : names) {
    const std::string item = npu::formatted("`{}`{}", name, name == names.back() ? "" : ",");
    const bool fits = text.size() - line_start + 1 + item.size() <= kColumns;
    if (!text.empty()) text += fits ? ' ' : '\n';
    if (!fits) line_start = text.size();
    text += item;
  }
  return text;
}

}  // namespace

int main() {
  const char* const* names = npu::format::EnumNamesOperator();
  npu::print_to(stdout, kPage, paragraph(npu::tflite_operator_names()),
                paragraph(npu::onnx_operator_names()),
                paragraph({names + 1, names + 1 + static_cast<int>(npu::format::Operator::MAX)}));
}
