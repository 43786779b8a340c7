// SPDX-License-Identifier: MIT
// The worker against a hostile driver. The input is a script that submits sound commands, and
// spoils them, their payloads, the page tables and the rings, before and while they run.
#include <cstring>
#include <ctime>

#include "firmware/control/worker.h"
#include "firmware/program/plan.h"
#include "tests/firmware/mock_driver/mock_driver.h"
#include "tests/fuzz/support/draft.h"
#include "tests/fuzz/support/execution.h"
#include "tests/fuzz/support/target.h"

using namespace npu;
using namespace npu::fuzz;
using namespace npu::test;

namespace {

constexpr uint64_t kRamAddress = uint64_t{5} << 32;
constexpr uint64_t kSpareRamAddress = uint64_t{9} << 32;
constexpr size_t kRamBytes = 2 << 20;
constexpr std::array<uint32_t, 4> kRings = {0, 1, 2, NPU_RING_COUNT - 1};
constexpr uint32_t kSpareRing = 3;
constexpr uint32_t kSlots = 3;

int64_t clock_ns = 0;

class Scene final : private Transport {
 public:
  explicit Scene(Choices& choices) : choices_(choices) {
    clock_ns = 0;
    bus_.attach(kRamAddress, ram_.bytes());
  }

  void act() {
    (this->*choices_.pick({&Scene::submit_job, &Scene::submit_job, &Scene::submit_job, &Scene::load,
                           &Scene::submit_copy, &Scene::submit_other, &Scene::spoil_table,
                           &Scene::spoil_payload, &Scene::spoil_slot, &Scene::spoil_ring,
                           &Scene::spoil_command, &Scene::ping, &Scene::advance,
                           &Scene::advance}))();
  }

  void advance() {
    for (int64_t left = choices_.between(3, 18); left > 0; --left) {
      if (!worker_.step()) return;
    }
  }

  // Whatever went before, every command can be stopped, and the worker then does sound work.
  void finish() {
    advance();
    for (const uint32_t ring : kRings) {
      for (npu_command& command : work_.rings[ring].commands) command.abort = NPU_STATUS_CANCELLED;
    }
    for (int steps = 0; worker_.step(); ++steps) {
      expect(steps <= 2 * NPU_RING_DEPTH, "an aborted command ends at once");
    }
    const Mapping ram = Mapping::anonymous(16 * NPU_PAGE_SIZE);
    bus_.attach(kSpareRamAddress, ram.bytes());
    MockDriver driver(work_, ram.bytes(), kSpareRamAddress, [this] { worker_.step(); });
    const Data contents(100, std::byte{7});
    const npu_range source = driver.map(contents, NPU_RANGE_READ);
    const npu_range copy = driver.map(Data(contents.size()), NPU_RANGE_WRITE);
    driver.wait(driver.submit(driver.command(NPU_OPCODE_COPY, {source, copy}), kSpareRing),
                kSpareRing);
    expect(driver.read(copy) == contents, "the worker still works");
  }

 private:
  void interrupt() override {}
  // Lets a command that asks for a hang go.
  void await_doorbell() override { fail(Code::Cancelled, "the doorbell will not ring"); }

  npu_ring& any_ring() { return work_.rings[kRings[choices_.between(0, kRings.size() - 1)]]; }

  uint64_t hostile_number(uint64_t old) {
    const uint64_t page = NPU_PAGE_SIZE * choices_.between(0, 40);
    const uint64_t flags = choices_.between(0, 3);
    return choices_.pick<uint64_t>(
        {old + 1, old - 1, old + page, old ^ flags, flags, (kRamAddress + page) | flags,
         (kRamAddress + kRamBytes - page) | flags, kRamAddress + kRamBytes - flags,
         static_cast<uint64_t>(choices_.wild_integer()), choices_.bits(8)});
  }

  template <class Structure>
  void spoil(Structure& structure) {
    spoil_bytes(std::as_writable_bytes(std::span(&structure, 1)));
  }

  void spoil_bytes(std::span<std::byte> bytes) {
    const size_t width = std::min<size_t>(choices_.pick({4, 8}), bytes.size());
    std::byte* place = &bytes[width * choices_.between(0, bytes.size() / width - 1)];
    uint64_t number = 0;
    std::memcpy(&number, place, width);
    number = hostile_number(number);
    std::memcpy(place, &number, width);
  }

  // The mock driver trusts its tables, so it maps nothing once they may be spoilt.
  npu_range map(int64_t bytes, uint32_t flags) {
    require(sound_tables_ && bytes <= 256 << 10, Code::OutOfMemory, "the driver cannot map that");
    const auto pages = choices_.pick({MockDriver::Pages::Contiguous, MockDriver::Pages::Scattered});
    const npu_range range = driver_.map(Data(bytes), flags, pages, choices_.pick({0, 0, 1, 4088}));
    if (bytes > 0)
      entries_.push_back(&driver_.entry(range.address + choices_.between(0, bytes - 1)));
    return range;
  }

  void submit(npu_command command) {
    command.priority = choices_.between(0, NPU_PRIORITY_COUNT - 1);
    command.client = choices_.between(0, 2);
    command.flags = choices_.one_in(4) ? choices_.between(0, 7) : 0;
    if (choices_.one_in(8)) command.timeout_us = choices_.between(1, 200);
    if (command.payload != 0) {
      entries_.push_back(&driver_.entry(command.payload));
      const uint64_t size = command.range_count * sizeof(npu_range) + command.arguments_size;
      payloads_.emplace_back(bus_.find(*entries_.back() & NPU_PTE_ADDRESS_MASK, 1),
                             std::min<uint64_t>(size, NPU_PAGE_SIZE));
    }
    commands_.push_back(command);
    driver_.submit(command, &any_ring() - work_.rings);
  }

  void load() {
    require(sound_tables_, Code::OutOfMemory, "the driver cannot map that");
    std::optional<Program> program;
    switch (choices_.between(0, 4)) {
      case 0:
        program = inverting_program({choices_.between(1, 9), choices_.between(1, 20), 3});
        break;
      case 1:
        program = stateful_program();
        break;
      case 2:
        program = inverting_program({70'000});
        break;
      default:
        program = generate_program(choices_);
    }
    if (!program || !is_light(Plan::make(*program, device_.isa, 1, nullptr))) return;
    const uint32_t slot = choices_.between(0, kSlots - 1);
    entries_.push_back(&driver_.entry(driver_.load(slot, *program, {device_.isa}).image));
    programs_[slot] = std::move(program);
  }

  Picture picture_for(const Shape& shape) {
    const auto extent = [&](uint8_t axis) {
      const int64_t frame = 2 * choices_.between(1, 20);
      const int64_t start = choices_.between(0, frame - 1);
      const int64_t margin = choices_.between(0, shape[axis] / 2);
      return Picture::Extent(frame, start, choices_.between(1, frame - start), margin,
                             shape[axis] - margin, axis);
    };
    const auto last = static_cast<uint8_t>(std::max(shape.rank() - 1, 2));
    Picture picture{.pixel_format = static_cast<PixelFormat>(choices_.between(0, 5)),
                    .bt709 = choices_.coin(),
                    .full_range = choices_.coin(),
                    .antialias = choices_.coin(),
                    .across = extent(last - 1),
                    .down = extent(last - 2),
                    .channel_axis = last,
                    .to_bgr = choices_.coin(),
                    .scaling = static_cast<PixelScaling>(choices_.between(0, 2)),
                    .deviation = {1, 2, choices_.real(1, 99)}};
    picture.pitches = {picture.row_bytes(0), picture.row_bytes(1)};
    picture.offsets[1] = picture.pitches[0] * picture.down.frame;
    return picture;
  }

  RangeBinding bind(const Tensor& tensor, uint32_t flags, std::vector<npu_range>& ranges) {
    RangeBinding binding{{tensor.type}, static_cast<uint16_t>(ranges.size())};
    auto& [type, layout] = binding.format;
    const int rank = tensor.shape.rank();
    if (flags == NPU_RANGE_READ && choices_.one_in(4)) {
      binding.picture = picture_for(tensor.shape);
      ranges.push_back(map(check_picture(*binding.picture, picture_target(tensor)), flags));
      return binding;
    }
    if (choices_.one_in(4)) type = choices_.pick({kFloat32, kInt8, kUInt8, kFloat16, kBFloat16});
    if (rank > 0 && choices_.coin()) {
      std::swap(layout.order[choices_.between(0, rank - 1)], layout.order[rank - 1]);
      layout.block_axis = choices_.between(0, rank - 1);
      layout.block = choices_.usually(0, 16);
      if (choices_.coin()) layout.strides[choices_.between(0, rank)] = choices_.usually(0, 999);
    }
    ranges.push_back(map(geometry_of(type, tensor.shape, layout).size, flags));
    return binding;
  }

  void submit_job() {
    const uint32_t slot = choices_.between(0, kSlots - 1);
    if (!programs_[slot]) return load();
    const Program& program = *programs_[slot];
    std::vector<npu_range> ranges;
    const auto bind_all = [&](const std::vector<Port>& ports, uint32_t flags) {
      std::vector<RangeBinding> bindings;
      bindings.reserve(ports.size());
      for (const Port& port : ports)
        bindings.push_back(bind(program.tensors[port.tensor], flags, ranges));
      return bindings;
    };
    const std::vector<RangeBinding> inputs = bind_all(program.inputs, NPU_RANGE_READ);
    const std::vector<RangeBinding> outputs = bind_all(program.outputs, NPU_RANGE_WRITE);
    const int32_t profile = choices_.one_in(4) ? std::ssize(ranges) : -1;
    ranges.push_back(map(8 * std::ssize(program.operations), NPU_RANGE_WRITE));
    submit(driver_.run(slot, ranges, {inputs, outputs, profile, choices_.coin()}));
  }

  void submit_copy() {
    const int64_t bytes = choices_.between(1, choices_.pick({9000, 200'000}));
    submit(driver_.command(NPU_OPCODE_COPY,
                           {map(bytes, NPU_RANGE_READ), map(bytes, NPU_RANGE_WRITE)}));
  }

  void submit_other() {
    if (commands_.empty() || choices_.coin()) {
      return submit(choices_.coin() ? driver_.nop(choices_.between(0, 2000))
                                    : driver_.prepare(choices_.usually(0, kSlots)));
    }
    npu_command command = commands_[choices_.between(0, std::ssize(commands_) - 1)];
    if (choices_.coin()) spoil(command);
    driver_.submit(command, &any_ring() - work_.rings);
  }

  void spoil_table() {
    sound_tables_ = false;
    if (entries_.empty() || choices_.one_in(3)) {
      // The first pages hold the tables of the upper levels, which use their first and last
      // entries.
      auto* words = reinterpret_cast<uint64_t*>(ram_.data());
      const int64_t table = choices_.between(0, 8);
      return spoil(words[table * NPU_TABLE_ENTRIES + choices_.pick({0, 1, 510, 511})]);
    }
    spoil(*entries_[choices_.between(0, std::ssize(entries_) - 1)]);
  }

  void spoil_payload() {
    if (payloads_.empty()) return;
    spoil_bytes(payloads_[std::ssize(payloads_) - choices_.between(1, std::ssize(payloads_))]);
  }

  void spoil_slot() {
    const uint32_t slot = choices_.between(0, kSlots - 1);
    choices_.coin() ? driver_.unload(slot) : spoil(work_.programs[slot]);
  }

  void spoil_ring() {
    npu_ring& ring = any_ring();
    if (choices_.coin())
      return spoil(
          *choices_.pick({&ring.submitted, &ring.completed, &work_.rings_in_use, &work_.unloads}));
    ring.submitted += choices_.between(-2, NPU_RING_DEPTH + 1);
  }

  void spoil_command() {
    npu_ring& ring = any_ring();
    npu_command& command =
        ring.commands[(ring.submitted - choices_.pick({1U, 2U, 3U})) % NPU_RING_DEPTH];
    choices_.one_in(4) ? spoil(command.abort) : spoil(command);
  }

  void ping() {
    work_.ping_address = hostile_number(kRamAddress);
    ++work_.ping;
  }

  Choices& choices_;
  Mapping ram_ = Mapping::anonymous(kRamBytes);
  Mapping shared_ = Mapping::anonymous(sizeof(npu_work));
  npu_work& work_ = *reinterpret_cast<npu_work*>(shared_.data());
  Bus bus_;
  DeviceDescription device_{1, default_isa(), 16, 4 << 20, "fuzz"};
  Worker worker_{work_, bus_, device_, *this};
  MockDriver driver_{work_, ram_.bytes(), kRamAddress, {}};

  bool sound_tables_ = true;
  std::array<std::optional<Program>, kSlots> programs_;
  std::vector<npu_command> commands_;
  std::vector<uint64_t*> entries_;
  std::vector<std::span<std::byte>> payloads_;
};

}  // namespace

// The worker's clock counts its own readings, so that a run depends on its input alone.
extern "C" int __wrap_clock_gettime(clockid_t /*clock*/, timespec* time) {
  clock_ns += 10'000;
  *time = {clock_ns / 1'000'000'000, clock_ns % 1'000'000'000};
  return 0;
}

extern "C" int __wrap_nanosleep(const timespec* time, timespec* /*left*/) {
  clock_ns += time->tv_nsec;
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Choices choices({data, size});
  Scene scene(choices);
  for (int left = 24; left > 0 && !choices.exhausted(); --left) accepts([&] { scene.act(); });
  scene.finish();
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  return mutate_choices(data, size, capacity, seed);
}
