// SPDX-License-Identifier: MIT
#include "firmware/program/session.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "firmware/program/thread_pool.h"

namespace npu {
namespace {

constexpr double kNanosecondsBetweenYields = 100'000;
// Below this, handing work to another core costs more than it saves.
constexpr double kNanosecondsWorthSharing = 1'500;
constexpr double kTransferNanosecondsPerByte = 0.1;

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Whether the elements follow each other as they do in the declared layout.
bool keeps_order(const Shape& shape, const Layout& layout) {
  int previous = -1;
  for (int position = 0; position < shape.rank(); ++position) {
    const int axis = layout.order[position];
    if (shape[axis] != 1 && axis < std::exchange(previous, axis)) return false;
  }
  return layout.block == 0;
}

}  // namespace

// One job's way through the steps: it cuts them into tiles, yields, and keeps the times.
class Session::Run final : private WorkMeter {
 public:
  Run(Session& session, const RunOptions& options)
      : session_(session),
        options_(options),
        frame_{session.buffers_.data(),
               session.memory_.data() + session.executable_->schedule_.workspace_offset} {
    if (options.times != nullptr) *options.times = {};
    std::fill(options.operation_ns.begin(), options.operation_ns.end(), 0);
    if (options.times != nullptr || !options.operation_ns.empty()) mark_ = now();
  }

  void transfer(const Staging& staging, const std::byte* source, std::byte* destination) {
    const auto bytes = static_cast<double>(staging.dense_bytes + staging.format_bytes);
    in_tiles(staging.conversion.units(), bytes * kTransferNanosecondsPerByte,
             [&](int64_t first, int64_t last) {
               staging.conversion.run(source, destination, first, last);
             });
    if (options_.times != nullptr) options_.times->transfer_ns += lap();
  }

  void transfer(const Argument& frame, const Tensor& tensor, std::byte* destination) {
    convert_picture(*frame.picture, picture_target(tensor), frame.data, destination,
                    session_.executable_->target().isa, *this);
    if (options_.times != nullptr) options_.times->transfer_ns += lap();
  }

  void compute() {
    const Executable& executable = *session_.executable_;
    int64_t total = 0;
    for (const auto& [step, operation] : executable.schedule_.steps) {
      run(step, executable.target().threads);
      if (options_.operation_ns.empty()) continue;
      const int64_t time = lap();
      if (operation < std::ssize(options_.operation_ns)) options_.operation_ns[operation] += time;
      total += time;
    }
    if (options_.times != nullptr) options_.times->compute_ns = total + lap();
  }

 private:
  void run(const Step& step, int threads) {
    if (threads > 1 && step.units > 1 && step.nanoseconds >= kNanosecondsWorthSharing) {
      const double nanoseconds = step.nanoseconds / threads;
      const int64_t slices = slices_for(step.units / threads, nanoseconds);
      for (int64_t slice = 0; slice < slices; ++slice) {
        session_.pool_->run(step, slice, slices);
        spend(nanoseconds / static_cast<double>(slices));
      }
    } else {
      in_tiles(step.units, step.nanoseconds,
               [&](int64_t first, int64_t last) { step.run(frame_, first, last); });
    }
  }

  int64_t slices_for(int64_t units, double nanoseconds) const {
    if (nanoseconds <= 2 * kNanosecondsBetweenYields || options_.pacer == nullptr) return 1;
    return std::max<int64_t>(static_cast<int64_t>(std::min(nanoseconds / kNanosecondsBetweenYields,
                                                           static_cast<double>(units))),
                             1);
  }

  template <class Work>
  void in_tiles(int64_t units, double nanoseconds, const Work& work) {
    const int64_t slices = slices_for(units, nanoseconds);
    if (slices == 1) {
      work(0, units);
      spend(nanoseconds);
      return;
    }
    const int64_t tile = divide_up(units, slices);
    for (int64_t first = 0; first < units; first += tile) {
      work(first, std::min(first + tile, units));
      spend(kNanosecondsBetweenYields);
    }
  }

  void spend(double nanoseconds) override {
    since_yield_ += nanoseconds;
    if (since_yield_ < kNanosecondsBetweenYields || options_.pacer == nullptr) return;
    since_yield_ = 0;
    const int64_t before = mark_ != 0 ? now() : 0;
    options_.pacer->yield();
    if (mark_ != 0) mark_ += now() - before;
  }

  int64_t lap() {
    const int64_t start = std::exchange(mark_, now());
    return mark_ - start;
  }

  Session& session_;
  const RunOptions& options_;
  Frame frame_;
  double since_yield_ = 0;
  int64_t mark_ = 0;  // stays 0 if no time is wanted
};

Session::Session(std::shared_ptr<const Executable> executable)
    : executable_(std::move(executable)) {
  const Schedule& schedule = executable_->schedule_;
  const Footprint footprint = executable_->footprint();
  memory_ = Mapping::working(footprint.scratch_bytes + footprint.state_bytes);
  for (const Buffer& buffer : schedule.buffers) {
    const bool constant = buffer.kind == Buffer::Kind::Constant;
    buffers_.push_back((constant ? executable_->constants_ : memory_).data() + buffer.offset);
  }
  for (const int32_t buffer : schedule.ports) {
    staging_.push_back({buffers_[buffer], schedule.buffers[buffer].bytes});
  }

  const int threads = executable_->target().threads;
  if (threads == 1) return;
  std::vector<Frame> frames(threads, {buffers_.data(), memory_.data() + schedule.workspace_offset});
  for (int thread = 0; thread < threads; ++thread) {
    frames[thread].workspace += thread * schedule.workspace_bytes;
  }
  pool_ = std::make_unique<ThreadPool>(std::move(frames));
}

Session::~Session() = default;

void Session::bind(size_t port, const Argument& argument) {
  const size_t inputs = executable_->inputs().size();
  const bool input = port < inputs;
  const Tensor& tensor =
      input ? executable_->inputs()[port] : executable_->outputs()[port - inputs];
  Staging& staging = staging_[port];

  const bool aligned =
      (reinterpret_cast<uintptr_t>(argument.data) & (tensor.type.bytes() - 1)) == 0;
  int64_t needed = staging.dense_bytes;
  staging.in_place = argument.format == nullptr && aligned;
  if (input && argument.picture != nullptr) {
    needed = check_picture(*argument.picture, picture_target(tensor));
    staging.in_place = false;
  } else if (!staging.in_place) {
    const Format own{tensor.type};
    const Format& given = argument.format != nullptr ? *argument.format : own;
    if (staging.format != given) {
      staging.format.reset();
      staging.conversion = Conversion(tensor.shape, input ? given : own, input ? own : given,
                                      &tensor.quantization, executable_->target().isa);
      const Geometry geometry = geometry_of(given.type, tensor.shape, given.layout);
      staging.format_bytes = geometry.size;
      staging.dense = given.type == own.type && geometry.size == staging.dense_bytes &&
                      keeps_order(tensor.shape, given.layout);
      staging.format = given;
    }
    needed = staging.format_bytes;
    staging.in_place = staging.dense && aligned;
  }
  require(argument.size >= needed, Code::InvalidArgument, "'{}' needs {} bytes but was given {}",
          tensor.name, needed, argument.size);
  // An empty tensor's address may be null, which steps should never see.
  buffers_[executable_->schedule_.ports[port]] =
      staging.in_place && needed > 0 ? argument.data : staging.memory;
}

void Session::run(std::span<const Argument> inputs, std::span<const Argument> outputs,
                  const RunOptions& options) {
  require(inputs.size() == executable_->inputs().size() &&
              outputs.size() == executable_->outputs().size(),
          Code::InvalidArgument, "the model has {} inputs and {} outputs; the job has {} and {}",
          executable_->inputs().size(), executable_->outputs().size(), inputs.size(),
          outputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) bind(index, inputs[index]);
  for (size_t index = 0; index < outputs.size(); ++index) {
    bind(inputs.size() + index, outputs[index]);
  }

  Run run(*this, options);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Staging& staging = staging_[index];
    if (inputs[index].picture != nullptr) {
      run.transfer(inputs[index], executable_->inputs()[index], staging.memory);
    } else if (!staging.in_place) {
      run.transfer(staging, inputs[index].data, staging.memory);
    }
  }
  run.compute();
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Staging& staging = staging_[inputs.size() + index];
    if (!staging.in_place) run.transfer(staging, staging.memory, outputs[index].data);
  }
}

void Session::reset_state() {
  std::memset(memory_.data() + kGuardBytes, 0, executable_->schedule_.state_bytes);
}

}  // namespace npu
