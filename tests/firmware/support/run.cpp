// SPDX-License-Identifier: MIT
#include "tests/firmware/support/run.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "firmware/program/session.h"

namespace npu::test {
namespace {

Argument guarded(int64_t size, std::vector<Mapping>& mappings) {
  const int64_t page = getpagesize();
  const int64_t room = round_up(size, page);
  std::byte* end = mappings.emplace_back(Mapping::anonymous(room + page)).data() + room;
  if (mprotect(end, page, PROT_NONE) != 0) fail_errno("cannot make a guard page");
  std::memset(end - size, 0xaa, size);
  return {end - size, size};
}

template <class Element>
std::vector<double> widen(const Data& data) {
  const std::vector<Element> elements = from_data<Element>(data);
  return {elements.begin(), elements.end()};
}

}  // namespace

Data random_data(DataType type, int64_t elements, std::mt19937& random) {
  if (type == kFloat32) {
    std::vector<float> values(elements);
    for (float& value : values) value = std::uniform_real_distribution<float>(-2, 2)(random);
    return to_data(values);
  }
  Data data(elements * type.bytes());
  for (std::byte& byte : data) byte = static_cast<std::byte>(random() & (type == kBool ? 1 : 0xff));
  return data;
}

std::vector<double> to_numbers(DataType type, const Data& data) {
  if (type == kFloat32) return widen<float>(data);
  if (type == kInt8) return widen<int8_t>(data);
  if (type == kInt16) return widen<int16_t>(data);
  if (type == kUInt16) return widen<uint16_t>(data);
  if (type == kInt32) return widen<int32_t>(data);
  if (type == kInt64) return widen<int64_t>(data);
  require(type == kUInt8 || type == kBool, Code::Unsupported, "cannot read {}", to_string(type));
  return widen<uint8_t>(data);
}

std::vector<Data> run(const Program& program, const std::vector<Data>& inputs,
                      const Target& target) {
  Session session(std::make_shared<Executable>(program, target));
  std::vector<Mapping> mappings;
  std::vector<Argument> sources;
  for (const Data& input : inputs) {
    sources.push_back(guarded(std::ssize(input), mappings));
    std::copy(input.begin(), input.end(), sources.back().data);
  }
  std::vector<Argument> destinations;
  for (const Tensor& output : session.executable().outputs()) {
    destinations.push_back(guarded(output.bytes(), mappings));
  }
  session.run(sources, destinations);
  std::vector<Data> outputs;
  outputs.reserve(destinations.size());
  for (const Argument& output : destinations) {
    outputs.emplace_back(output.data, output.data + output.size);
  }
  return outputs;
}

}  // namespace npu::test
