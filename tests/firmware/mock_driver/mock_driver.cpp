// SPDX-License-Identifier: MIT
#include "tests/firmware/mock_driver/mock_driver.h"

#include <cstring>

#include "firmware/control/clock.h"
#include "firmware/control/shared_field.h"
#include "firmware/program/image.h"
#include "tests/firmware/support/run.h"

namespace npu::test {
namespace {

constexpr int64_t kPatienceNs = 60'000'000'000;

Data data_of(std::span<const std::byte> bytes) {
  return {bytes.begin(), bytes.end()};
}

}  // namespace

MockDriver::MockDriver(npu_work& work, std::span<std::byte> ram, uint64_t bus_address,
                       std::function<void()> advance)
    : work_(work),
      ram_(ram),
      bus_address_(bus_address),
      advance_(std::move(advance)),
      root_table_(allocate_page()) {}

npu_range MockDriver::map(const Data& contents, uint32_t flags, Pages pages, uint64_t offset) {
  const npu_range range{next_address_ + offset, contents.size(), flags};
  const uint64_t end = range.address + range.size;
  // Tables come first, so that they do not part the pages.
  for (uint64_t address = next_address_; address < end; address += NPU_PAGE_SIZE) entry(address);
  for (; next_address_ < end; next_address_ += NPU_PAGE_SIZE) {
    if (pages == Pages::Scattered) allocate_page();
    const uint64_t writable = (flags & NPU_RANGE_WRITE) != 0 ? NPU_PTE_WRITABLE : 0;
    entry(next_address_) = allocate_page() | NPU_PTE_VALID | writable;
  }
  next_address_ += NPU_PAGE_SIZE;
  for (uint64_t done = 0, size = 0; done < range.size; done += size) {
    size = std::min(range.size - done, NPU_PAGE_SIZE - (range.address + done) % NPU_PAGE_SIZE);
    std::memcpy(&byte_at(range.address + done), &contents[done], size);
  }
  return range;
}

Data MockDriver::read(const npu_range& range) {
  Data contents(range.size);
  for (uint64_t done = 0, size = 0; done < range.size; done += size) {
    size = std::min(range.size - done, NPU_PAGE_SIZE - (range.address + done) % NPU_PAGE_SIZE);
    std::memcpy(&contents[done], &byte_at(range.address + done), size);
  }
  return contents;
}

uint64_t& MockDriver::entry(uint64_t address) {
  auto* table = reinterpret_cast<uint64_t*>(memory(root_table_));
  for (const int shift : {30, 21}) {
    uint64_t& link = table[(address >> shift) % 512];
    if (link == 0) link = allocate_page() | NPU_PTE_VALID;
    table = reinterpret_cast<uint64_t*>(memory(link & NPU_PTE_ADDRESS_MASK));
  }
  return table[(address >> 12) % 512];
}

npu_command MockDriver::command(uint32_t opcode, const std::vector<npu_range>& ranges,
                                std::span<const std::byte> arguments) {
  Data payload = to_data(ranges);
  payload.insert(payload.end(), arguments.begin(), arguments.end());
  return {.opcode = opcode,
          .priority = NPU_PRIORITY_NORMAL,
          .page_table = root_table_,
          .payload = payload.empty() ? 0 : map(payload, NPU_RANGE_READ).address,
          .range_count = static_cast<uint32_t>(ranges.size()),
          .arguments_size = static_cast<uint32_t>(arguments.size()),
          .timeout_us = NPU_MAX_TIMEOUT_US};
}

npu_command MockDriver::nop(uint32_t busy_us, uint32_t priority) {
  npu_command made = command(NPU_OPCODE_NOP);
  made.busy_us = busy_us;
  made.priority = priority;
  return made;
}

npu_command MockDriver::prepare(uint32_t slot) {
  npu_command made = command(NPU_OPCODE_PREPARE);
  made.program = slot;
  return made;
}

npu_command MockDriver::run(uint32_t slot, const std::vector<npu_range>& ranges,
                            const JobArguments& arguments) {
  Data buffer(job_arguments_capacity(arguments.inputs.size() + arguments.outputs.size(),
                                     arguments.inputs.size()));
  npu_command made = command(NPU_OPCODE_RUN, ranges, encode_job_arguments(arguments, buffer));
  made.program = slot;
  return made;
}

npu_program_slot& MockDriver::load(uint32_t slot, const Program& program, const Target& target) {
  const npu_range image = map(data_of(write_image(program).view), NPU_RANGE_READ);
  const uint64_t reservation = measure_footprint(program, target).total();
  return work_.programs[slot] = {++loads_, image.address, image.size, reservation,
                                 static_cast<uint32_t>(target.threads)};
}

void MockDriver::unload(uint32_t slot) {
  work_.programs[slot] = {};
  store_shared(work_.unloads, work_.unloads + 1);
}

uint32_t MockDriver::submit(const npu_command& command, uint32_t ring) {
  npu_ring& shared = work_.rings[ring];
  const uint32_t number = shared.submitted;
  shared.commands[number % NPU_RING_DEPTH] = command;
  store_shared(work_.rings_in_use, std::max(work_.rings_in_use, ring + 1));
  store_shared_before_loads(shared.submitted, number + 1);
  return number;
}

bool MockDriver::completed(uint32_t number, uint32_t ring) const {
  return load_shared(work_.rings[ring].completed) > number;
}

npu_completion MockDriver::wait(uint32_t number, uint32_t ring) {
  const int64_t deadline = device_time_ns() + kPatienceNs;
  while (!completed(number, ring)) {
    require(device_time_ns() < deadline, Code::Timeout, "command {} never completed", number);
    advance_();
  }
  return work_.rings[ring].completions[number % NPU_RING_DEPTH];
}

void MockDriver::clear_rings() {
  work_.worker = {};
  std::memset(work_.rings, 0, sizeof work_.rings);
}

uint64_t MockDriver::allocate_page() {
  require(used_bytes_ < ram_.size(), Code::OutOfMemory, "the mock driver has no more pages");
  used_bytes_ += NPU_PAGE_SIZE;
  return bus_address_ + used_bytes_ - NPU_PAGE_SIZE;
}

std::byte* MockDriver::memory(uint64_t bus_address) const {
  return &ram_[bus_address - bus_address_];
}

std::byte& MockDriver::byte_at(uint64_t address) {
  return memory(entry(address) & NPU_PTE_ADDRESS_MASK)[address % NPU_PAGE_SIZE];
}

Program inverting_program(const Shape& shape, int layers) {
  std::vector<uint8_t> entries(256);
  for (int value = 0; value < 256; ++value) entries[value] = 255 - value;
  GraphBuilder builder;
  TensorId tensor = builder.add_input({.name = "pixels"}, shape, {kUInt8});
  const TensorId table = builder.add_constant({256}, {kUInt8}, Bytes::of(entries));
  for (int layer = 0; layer < layers; ++layer) {
    tensor = builder.add(format::LookupT{}, {tensor, table});
  }
  builder.add_output({.tensor = tensor, .name = "inverted"});
  return std::move(builder).finish();
}

Program stateful_program() {
  using format::CellActivation;
  GraphBuilder builder;
  const TensorId gates = builder.add_input({.name = "gates"}, {1, 1, 16}, {kFloat32});
  const TensorId weights =
      builder.add_constant({16, 4}, {kFloat32}, Bytes::of(std::vector<float>(64, 0.25F)));
  format::RecurrentT cell;
  cell.activations = {CellActivation::Logistic, CellActivation::Tanh, CellActivation::Tanh};
  cell.stateful = true;
  builder.add_output({.tensor = builder.add(cell, {gates, weights}), .name = "output"});
  return std::move(builder).finish();
}

Program indexing_program() {
  GraphBuilder builder;
  const TensorId index = builder.add_input({.name = "index"}, {1}, {kInt32});
  const TensorId table =
      builder.add_constant({4}, {kUInt8}, Bytes::of(std::vector<uint8_t>{2, 3, 5, 7}));
  builder.add_output({.tensor = builder.add(format::GatherT{}, {table, index}), .name = "prime"});
  return std::move(builder).finish();
}

}  // namespace npu::test
