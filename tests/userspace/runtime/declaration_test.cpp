// SPDX-License-Identifier: MIT
// What a source file declares, as libnpu reports it.
#include <string>

#include "tests/userspace/runtime/support/checks.h"

namespace npu::test {
namespace {

// Protocol buffer fields, with the numbers of onnx.proto.
std::string varint(uint64_t value) {
  std::string bytes;
  for (; value > 127; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string field(int number, uint64_t value) {
  return varint(number << 3) + varint(value);
}

std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

constexpr int kFloat = 1;
constexpr int kInt8 = 3;
constexpr int kIntegers = 7;

// Each dimension is a number or a name.
std::string value_info(const std::string& name, int type, const std::vector<std::string>& shape) {
  std::string dimensions;
  for (const std::string& text : shape) {
    dimensions +=
        field(1, std::isdigit(text[0]) != 0 ? field(1, std::stoull(text)) : field(2, text));
  }
  return field(1, name) + field(2, field(1, field(1, type) + field(2, dimensions)));
}

// "pixels" through one node, "only", to "result".
Model load_onnx(const std::string& operation, int type, const std::vector<std::string>& shape,
                const ModelOptions& options = {}, const std::string& attributes = "") {
  const std::string node =
      field(1, "pixels") + field(2, "result") + field(3, "only") + field(4, operation) + attributes;
  const std::string graph =
      field(1, node) + field(11, value_info("pixels", type, shape)) + field(12, field(1, "result"));
  const std::string file = field(1, 8) + field(7, graph) + field(8, field(2, 14));
  return Model::load_memory(std::as_bytes(std::span(file)), options);
}

TEST(Declarations, OfPlanarImagesAreNotRewritten) {
  const std::string window =
      field(5, field(1, "kernel_shape") + field(8, 640) + field(8, 640) + field(20, kIntegers));
  const Model model = load_onnx("MaxPool", kFloat, {"1", "3", "640", "640"}, {}, window);
  EXPECT_EQ(listed(model.input(0).shape()), (std::vector<int64_t>{1, 3, 640, 640}));
  EXPECT_EQ(model.input(0).axes(), "NCHW");
  EXPECT_EQ(model.input(0).dimensions().channels, 3);
  EXPECT_EQ(listed(model.output(0).shape()), (std::vector<int64_t>{1, 3, 1, 1}));
}

TEST(Declarations, OfASymbolicBatchShowItsNameAndTakeAValue) {
  const std::vector<std::string> shape{"N", "3", "224", "224"};
  const Model single = load_onnx("Abs", kInt8, shape);
  EXPECT_STREQ(single.input(0)->dimension_names[0], "N");
  EXPECT_EQ(single.input(0).size(), 150528);
  EXPECT_EQ(load_onnx("Abs", kInt8, shape, {.batch = 4}).input(0).size(), 602112);
  EXPECT_EQ(load_onnx("Abs", kInt8, shape, {.dimensions = {{"N", 4}}}).output(0).size(), 602112);
}

TEST(Declarations, OfADimensionWithoutAValueNameItsInputAndAxis) {
  const std::vector<std::string> shape{"1", "length"};
  EXPECT_TRUE(gives([&] { load_onnx("Abs", kFloat, shape); }, NPU_INVALID_ARGUMENT,
                    {"pixels", "axis 1", "--dim length=VALUE"}));
  const Model model = load_onnx("Abs", kFloat, shape, {.flags = NPU_MODEL_ALLOW_UNRUNNABLE});
  EXPECT_EQ(listed(model.input(0).shape()), (std::vector<int64_t>{1, -1}));
  EXPECT_TRUE(gives([&] { model.input(0).size(); }, NPU_INVALID_ARGUMENT, {"pixels", "axis 1"}));
}

TEST(Declarations, OfAModelThatCannotRunCanStillBeRead) {
  EXPECT_TRUE(gives([] { load_onnx("Levitate", kFloat, {"2"}); }, NPU_UNSUPPORTED, {"Levitate"}));
  const Model model = load_onnx("Levitate", kFloat, {"2"}, {.flags = NPU_MODEL_ALLOW_UNRUNNABLE});
  ASSERT_NE(model.info().refusal, nullptr);
  EXPECT_EQ(model.input("pixels").size(), 8);
  EXPECT_EQ(model.output(0).name(), "result");
  EXPECT_TRUE(gives([&] { ModelSession(model, Device::open("embedded")); }, NPU_UNSUPPORTED,
                    {"Levitate", "only"}));
  EXPECT_TRUE(gives([&] { model.footprint(); }, NPU_UNSUPPORTED));
}

}  // namespace
}  // namespace npu::test
