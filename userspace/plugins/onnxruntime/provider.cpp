// SPDX-License-Identifier: MIT
// ONNX Runtime's plug-in interface: a factory, which makes a provider for each session, which makes
// a kernel for each partition.
#include <algorithm>
#include <mutex>
#include <span>
#include <utility>

#include <npu/npu.h>

#include "base/error.h"
#include "userspace/plugins/common/placement.h"
#include "userspace/plugins/onnxruntime/onnx_graph.h"

namespace npu::plugin {
namespace {

// That of ONNX Runtime 1.23. Nothing newer is called or filled in, whatever the headers offer.
constexpr uint32_t kApiVersion = 23;
constexpr const char* kName = "NPUExecutionProvider";
constexpr std::string_view kOptionPrefix = "ep.npuexecutionprovider.";

template <class Action>
OrtStatus* status_of(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(std::unique_ptr<Executable> executable, const OnnxGraph& graph, Ort::ConstNode fused)
      : OrtNodeComputeInfo{.ort_version_supported = kApiVersion},
        executable_(std::move(executable)) {
    const Partition& partition = executable_->partition();
    input_positions_ = positions(graph, partition.inputs, fused.GetInputs());
    output_positions_ = positions(graph, partition.outputs, fused.GetOutputs());
    const auto is_enforced = [&](int value) { return graph.has_enforced_shape(value); };
    if (!partition.outputs.empty() && std::ranges::all_of(partition.inputs, is_enforced)) {
      executable_->fix_shapes();
    }

    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return status_of([&] { static_cast<Kernel*>(self)->run(Ort::KernelContext(context)); });
    };
  }

 private:
  static std::vector<size_t> positions(const OnnxGraph& graph, const Indices& values,
                                       const std::vector<Ort::ConstValueInfo>& listed) {
    std::vector<size_t> found;
    for (const int value : values) {
      const auto named = std::ranges::find_if(listed, [&](const Ort::ConstValueInfo& candidate) {
        return candidate && candidate.GetName() == graph.name_of(value);
      });
      require(named != listed.end(), Code::Internal, "ONNX Runtime changed a partition's ports");
      found.push_back(named - listed.begin());
    }
    return found;
  }

  void run(const Ort::KernelContext& context) {
    if (output_positions_.empty()) return;
    const std::scoped_lock lock(mutex_);
    shapes_.clear();
    inputs_.clear();
    outputs_.clear();
    for (const size_t position : input_positions_) {
      const Ort::ConstValue input = context.GetInput(position);
      shapes_.push_back(input.GetTensorTypeAndShapeInfo().GetShape());
      inputs_.emplace_back(input.GetTensorRawData(), input.GetTensorSizeInBytes());
    }
    executable_->select(shapes_);
    for (size_t i = 0; i < output_positions_.size(); ++i) {
      const TensorInfo result = executable_->output(i);
      Ort::UnownedValue output =
          context.GetOutput(output_positions_[i], result->shape, result->rank);
      require(output.GetTensorSizeInBytes() == result->size, Code::InvalidModel,
              "an output's declared type is not the one that its operator gives");
      outputs_.emplace_back(output.GetTensorMutableRawData(), result->size);
    }
    executable_->session().run(inputs_, outputs_);
  }

  std::vector<size_t> input_positions_;
  std::vector<size_t> output_positions_;
  // Several threads may run one session. It guards all that follows.
  std::mutex mutex_;
  std::unique_ptr<Executable> executable_;
  std::vector<Extents> shapes_;
  std::vector<Memory> inputs_;
  std::vector<Memory> outputs_;
};

std::map<std::string, std::string> options_in(const OrtSessionOptions* session) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  std::map<std::string, std::string> options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kOptionPrefix)) options.emplace(key.substr(kOptionPrefix.size()), value);
  }
  return options;
}

// ONNX Runtime cannot expand a function, such as SequenceMap, whose body has a fused node. It
// offers the body again afterwards, as that of a Loop.
bool is_function_argument(Ort::ConstGraph graph) {
  const Ort::ConstNode parent = graph.GetParentNode();
  if (!parent) return false;
  const std::string type = parent.GetOperatorType();
  return parent.GetDomain().empty() && type != "If" && type != "Loop" && type != "Scan";
}

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* session, const OrtLogger* logger)
      : OrtEp{.ort_version_supported = kApiVersion},
        target_(std::make_shared<Target>(options_in(session))),
        logger_(logger) {
    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return status_of(
          [&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** kernels, OrtNode**) noexcept {
      return status_of(
          [&] { static_cast<Provider*>(self)->compile({graphs, count}, fused, kernels); });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
      for (OrtNodeComputeInfo* kernel : std::span(kernels, count))
        delete static_cast<Kernel*>(kernel);
    };
  }

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
    if (is_function_argument(graph)) return;
    graph_ = std::make_shared<const OnnxGraph>(graph);
    Placement placement = place(graph_, target_);
    Ort::ThrowOnError(
        logger_.LogMessage(placement.complete ? ORT_LOGGING_LEVEL_INFO : ORT_LOGGING_LEVEL_WARNING,
                           "npu", 0, kName, placement.report.c_str()));

    const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
    const OrtNodeFusionOptions fusion{.ort_version_supported = kApiVersion,
                                      .drop_constant_initializers = true};
    claimed_.clear();
    for (std::unique_ptr<Executable>& executable : placement.executables) {
      std::vector<const OrtNode*> members;
      for (const int node : executable->partition().members) members.push_back(nodes[node]);
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, members.data(),
                                                                          members.size(), &fusion));
      claimed_.emplace(Ort::ConstNode(members[0]).GetId(), std::move(executable));
    }
    if (claimed_.empty()) graph_.reset();
  }

  void compile(std::span<const OrtGraph*> graphs, const OrtNode** fused,
               OrtNodeComputeInfo** kernels) {
    for (size_t i = 0; i < graphs.size(); ++i) {
      kernels[i] =
          new Kernel(take_claim(Ort::ConstGraph(graphs[i])), *graph_, Ort::ConstNode(fused[i]));
    }
    if (claimed_.empty()) graph_.reset();
  }

  std::unique_ptr<Executable> take_claim(Ort::ConstGraph partition) {
    for (const Ort::ConstNode& node : partition.GetNodes()) {
      if (auto found = claimed_.extract(node.GetId())) return std::move(found.mapped());
    }
    fail(Code::Internal, "ONNX Runtime asks for a partition that was not claimed");
  }

  std::shared_ptr<const Target> target_;
  Ort::Logger logger_;
  // ONNX Runtime has a graph's partitions compiled before it offers the next graph.
  std::shared_ptr<const OnnxGraph> graph_;
  // By the id of their first node.
  std::map<size_t, std::unique_ptr<Executable>> claimed_;
};

// The device takes ordinary memory and is not one that ONNX Runtime discovers, so the provider is
// listed under the CPU.
OrtStatus* list_devices(OrtEpFactory* factory, const OrtHardwareDevice* const* hardware,
                        size_t count, OrtEpDevice** devices, size_t capacity,
                        size_t* listed) noexcept {
  *listed = 0;
  for (const OrtHardwareDevice* candidate : std::span(hardware, capacity > 0 ? count : 0)) {
    if (Ort::GetApi().HardwareDevice_Type(candidate) != OrtHardwareDeviceType_CPU) continue;
    OrtStatus* status =
        Ort::GetEpApi().CreateEpDevice(factory, candidate, nullptr, nullptr, devices);
    if (status == nullptr) *listed = 1;
    return status;
  }
  return nullptr;
}

template <class Result>
OrtStatus* none(Result** result) {
  *result = nullptr;
  return nullptr;
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{.ort_version_supported = kApiVersion};
  factory.GetName = [](const OrtEpFactory*) noexcept { return kName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "npu"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return npu_version(); };
  factory.GetSupportedDevices = list_devices;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* session,
                        const OrtLogger* logger, OrtEp** provider) noexcept {
    return status_of([&] { *provider = std::make_unique<Provider>(session, logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept { return none(allocator); };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
    return none(transfer);
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace npu::plugin

extern "C" NPU_API OrtStatus* CreateEpFactories(const char* /*registration_name*/,
                                                const OrtApiBase* base, const OrtLogger* /*logger*/,
                                                OrtEpFactory** factories, size_t capacity,
                                                size_t* count) {
  using namespace npu::plugin;
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "npu needs ONNX Runtime 1.23 or later");
  }
  Ort::InitApi(api);
  return status_of([&] {
    npu::require(capacity > 0, npu::Code::InvalidArgument, "there is no room for a factory");
    factories[0] = new OrtEpFactory(make_factory());
    *count = 1;
  });
}

extern "C" NPU_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}
