// SPDX-License-Identifier: MIT
#include <linux/capability.h>

#include <array>
#include <bit>

#include <npu/device.hpp>

#include "tests/userspace/npumgr/private_bus.h"
#include "tests/userspace/runtime/support/models.h"

namespace npu::test {
namespace {

namespace fs = std::filesystem;
using Four = std::array<int8_t, 4>;

constexpr Four kValues{1, -2, 3, 100};

Four scrambled(int times) {
  Four values = kValues;
  for (int round = 0; round < times; ++round) {
    for (int8_t& value : values) value = scramble(value);
  }
  return values;
}

testing::AssertionResult gives(npumgr_status_e status, npumgr_status_e expected,
                               std::string_view fragment = "") {
  if (status == expected && holds(npumgr_last_error(), fragment))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << npumgr_last_error();
}

testing::AssertionResult succeeds(npumgr_status_e status) {
  return gives(status, NPUMGR_STATUS_SUCCESS);
}

class Service : public PrivateBus {
 public:
  Service() {
    start_bus();
    start_service({"--session", "--user-memory=1G"});
    EXPECT_TRUE(succeeds(npumgr_context_create(0, NPUMGR_FLAG_PRIORITY_DEFAULT, &context)));
  }
  ~Service() override { EXPECT_TRUE(succeeds(npumgr_context_destroy(context))); }

  npumgr_status_e create(const ModelFile& model, const std::vector<const char*>& inputs = {},
                         const std::vector<const char*>& outputs = {}) {
    return npumgr_network_create(context, file_of(model).get(), inputs.size(), inputs.data(),
                                 outputs.size(), outputs.data(), &network);
  }
  // The input lies at offset 0 of the file, and the output at 64.
  UniqueFd bind_file(std::span<const std::byte> input) {
    UniqueFd file = file_of(input);
    EXPECT_EQ(::ftruncate(file.get(), 128), 0);
    EXPECT_TRUE(succeeds(npumgr_network_set_input(context, network, 0, file.get(), 0)));
    EXPECT_TRUE(succeeds(npumgr_network_set_output(context, network, 0, file.get(), 64)));
    return file;
  }
  Four run_into(const UniqueFd& file) {
    EXPECT_TRUE(succeeds(npumgr_network_run(context, network, 0)));
    Four output{};
    EXPECT_EQ(::pread(file.get(), output.data(), output.size(), 64), 4);
    return output;
  }
  size_t service_resources() const {
    const auto count = [&](const char* name) {
      return std::distance(fs::directory_iterator(formatted("/proc/{}/{}", service->id(), name)),
                           {});
    };
    return count("fd") + count("task");
  }

  npumgr_context context = nullptr;
  npumgr_network network = 0;
};

// A client with a job under way that takes seconds.
struct BusyClient : RawClient {
  BusyClient() {
    context = handle(send("CreateContext", "ui", 0, 0));
    network = handle(send("CreateNetwork", "thasas", context, file_of(slow_file()).get(), 0, 0));
    const UniqueFd file = file_of(std::as_bytes(std::span(kValues)));
    send("SetInput", "ttiht", context, network, 0, file.get(), uint64_t{0});
    EXPECT_EQ(outcome(send("SetOutput", "ttiht", context, network, 0, file.get(), uint64_t{1})),
              "");
    job = send("Run", "ttu", context, network, 60'000'000);
  }

  uint64_t context = 0;
  uint64_t network = 0;
  size_t job = 0;
};

TEST_F(Service, ListsAndDescribesItsDevices) {
  npumgr_devices_id devices;
  ASSERT_TRUE(succeeds(npumgr_device_get_available_list(&devices)));
  ASSERT_EQ(devices.count, 1U);
  EXPECT_STREQ(devices.names[0], std::getenv("NPU_DEVICE"));
  npumgr_device_capabilities capabilities;
  ASSERT_TRUE(succeeds(npumgr_device_get_capabilities(0, &capabilities)));
  const Device device = Device::open();
  EXPECT_STREQ(capabilities.transport, device.info().transport);
  EXPECT_EQ(capabilities.cores, device.info().cores);
  EXPECT_TRUE(gives(npumgr_device_get_capabilities(1, &capabilities),
                    NPUMGR_STATUS_ERR_PARAM_INVALID, "no device 1"));
}

TEST_F(Service, ReportsTrueAttributes) {
  ASSERT_TRUE(succeeds(create(scramble_file({1, 7, 5, 17}, "NHWC"))));
  npumgr_query_tensor_attr tensor;
  ASSERT_TRUE(succeeds(npumgr_query_input(context, network, 0, &tensor)));
  EXPECT_STREQ(tensor.name, "input");
  EXPECT_EQ(tensor.name_length, 5U);
  EXPECT_EQ(std::vector(tensor.dims, tensor.dims + tensor.n_dims), (std::vector{1L, 7L, 5L, 17L}));
  EXPECT_EQ(std::vector(tensor.strides, tensor.strides + 4), (std::vector{595L, 85L, 17L, 1L}));
  EXPECT_EQ(tensor.size, 595U);
  EXPECT_STREQ(tensor.fmt, "NHWC");
  EXPECT_STREQ(tensor.type, "int8");
  EXPECT_STREQ(tensor.quant_type, "affine");
  EXPECT_EQ(tensor.scale, kScale);
  EXPECT_EQ(tensor.zero_point, kZeroPoint);

  ASSERT_TRUE(succeeds(create(per_axis_file())));
  ASSERT_TRUE(succeeds(npumgr_query_input(context, network, 0, &tensor)));
  EXPECT_STREQ(tensor.quant_type, "affine_per_axis");
  ASSERT_TRUE(succeeds(npumgr_query_output(context, network, 0, &tensor)));
  EXPECT_STREQ(tensor.quant_type, "none");
  EXPECT_STREQ(tensor.type, "float32");
}

TEST_F(Service, RunsTheChosenOutputsInSharedBuffers) {
  ASSERT_TRUE(succeeds(create(three_output_file(), {"image"}, {"m_boxes", "a_scores"})));
  npumgr_query_inout_num counts;
  ASSERT_TRUE(succeeds(npumgr_query_network(context, network, &counts)));
  EXPECT_EQ(counts.n_input, 1U);
  EXPECT_EQ(counts.n_output, 2U);
  npumgr_buffer buffer;
  ASSERT_TRUE(succeeds(npumgr_buffer_create(3 * sizeof(Four), &buffer)));
  auto* tensors = static_cast<Four*>(buffer.data);
  EXPECT_TRUE(succeeds(npumgr_network_set_input(context, network, 0, buffer.fd, 0)));
  EXPECT_TRUE(succeeds(npumgr_network_set_output(context, network, 0, buffer.fd, 4)));
  EXPECT_TRUE(gives(npumgr_network_run(context, network, 0), NPUMGR_STATUS_ERR_PARAM_INVALID));
  EXPECT_TRUE(succeeds(npumgr_network_set_output(context, network, 1, buffer.fd, 8)));
  tensors[0] = kValues;
  EXPECT_TRUE(succeeds(npumgr_network_run(context, network, 0)));
  EXPECT_EQ(tensors[1], scrambled(2));
  EXPECT_EQ(tensors[2], scrambled(1));
  npumgr_buffer_destroy(&buffer);
}

TEST_F(Service, PutsInputsInTheListedOrder) {
  ASSERT_TRUE(succeeds(create(gather_file())));
  std::array<npumgr_query_tensor_attr, 2> declared{};
  for (const int index : {0, 1}) npumgr_query_input(context, network, index, &declared[index]);
  const char* first = declared[0].name;
  const char* second = declared[1].name;
  ASSERT_TRUE(succeeds(create(gather_file(), {second, first})));
  const std::array<float, 4> elements{1, 2, 3, 4};
  const std::array position{2};
  const UniqueFd values = file_of(std::as_bytes(std::span(elements)));
  EXPECT_TRUE(succeeds(npumgr_network_set_input(context, network, 1, values.get(), 0)));
  const Four output = run_into(bind_file(std::as_bytes(std::span(position))));
  EXPECT_EQ(std::bit_cast<float>(output), 3);

  for (const auto& names : {std::vector{first}, std::vector{first, first}}) {
    EXPECT_TRUE(gives(create(gather_file(), names), NPUMGR_STATUS_ERR_PARAM_INVALID, "once"));
  }
  EXPECT_TRUE(gives(create(gather_file(), {}, {"absent"}), NPUMGR_STATUS_ERR_PARAM_INVALID));
}

TEST_F(Service, KeepsRecurrentStateUntilItIsReset) {
  ASSERT_TRUE(succeeds(create(stateful_file())));
  const UniqueFd file = bind_file(ModelFile(16, std::byte{0x3f}));
  const Four first = run_into(file);
  EXPECT_NE(run_into(file), first);
  EXPECT_TRUE(succeeds(npumgr_network_reset_state(context, network)));
  EXPECT_EQ(run_into(file), first);
}

TEST_F(Service, RefusesToSendMoreThanTheBusCarries) {
  // At 12 bytes for each scale, these pass the 32 MiB of a message.
  ASSERT_TRUE(succeeds(create(many_scales_file(3 << 20))));
  npumgr_query_tensor_attr tensor;
  EXPECT_TRUE(gives(npumgr_query_input(context, network, 0, &tensor), NPUMGR_STATUS_ERR_LIMIT,
                    "3145728 scales"));
  EXPECT_TRUE(succeeds(npumgr_query_output(context, network, 0, &tensor)));
}

TEST_F(Service, RefusesANameThatNoModelHas) {
  const std::string name((1 << 14) + 1, 'x');
  EXPECT_TRUE(gives(create(scramble_file({4}), {name.c_str()}), NPUMGR_STATUS_ERR_PARAM_INVALID,
                    "over 16384 bytes"));
}

TEST_F(Service, RefusesBadModelsAndBuffers) {
  EXPECT_TRUE(gives(create(ModelFile(100, std::byte{0xff})), NPUMGR_STATUS_ERR_MODEL_INVALID));
  int ends[2];
  ASSERT_EQ(::pipe(ends), 0);
  const UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  EXPECT_TRUE(gives(npumgr_network_create(context, ends[0], 0, nullptr, 0, nullptr, &network),
                    NPUMGR_STATUS_ERR_PARAM_INVALID, "regular file"));

  ASSERT_TRUE(succeeds(create(scramble_file({4}))));
  const UniqueFd file = file_of(ModelFile(8));
  const UniqueFd read_only(::open(write_file("input", ModelFile(4)).c_str(), O_RDONLY));
  const auto refused = [&](int index, int fd, uint64_t offset, const char* reason) {
    return gives(npumgr_network_set_output(context, network, index, fd, offset),
                 NPUMGR_STATUS_ERR_PARAM_INVALID, reason);
  };
  EXPECT_TRUE(refused(0, file.get(), 5, "'output' needs 4 bytes at offset 5"));
  EXPECT_TRUE(refused(0, file.get(), UINT64_MAX - 1, "needs 4 bytes"));
  EXPECT_TRUE(refused(1, file.get(), 0, "no output 1"));
  EXPECT_TRUE(refused(0, read_only.get(), 0, "not open for writing"));
  EXPECT_TRUE(refused(0, -1, 0, ""));
}

TEST_F(Service, ABufferThatShrinksFailsOnlyThatRun) {
  ASSERT_TRUE(succeeds(create(scramble_file({4}))));
  const UniqueFd file = bind_file(std::as_bytes(std::span(kValues)));
  ASSERT_EQ(::ftruncate(file.get(), 0), 0);
  EXPECT_TRUE(
      gives(npumgr_network_run(context, network, 0), NPUMGR_STATUS_ERR_PARAM_INVALID, "shrunk"));
  EXPECT_EQ(run_into(bind_file(std::as_bytes(std::span(kValues)))), scrambled(1));
}

TEST_F(Service, GivesEachErrorItsName) {
  RawClient client;
  const uint64_t own = client.handle(client.send("CreateContext", "ui", 0, -1));
  const uint64_t loaded = client.handle(
      client.send("CreateNetwork", "thasas", own, file_of(scramble_file({4})).get(), 0, 0));
  const auto query = [&](uint64_t context_handle, uint64_t network_handle, int index) {
    return client.outcome(client.send("QueryInput", "tti", context_handle, network_handle, index));
  };
  EXPECT_EQ(query(own, loaded, 0), "");
  EXPECT_EQ(query(0, loaded, 0), SD_BUS_ERROR_INVALID_ARGS);
  EXPECT_EQ(query(own, 0, 0), SD_BUS_ERROR_INVALID_ARGS);
  EXPECT_EQ(query(own, loaded, -1), SD_BUS_ERROR_INVALID_ARGS);
  EXPECT_EQ(query(999, loaded, 0), SD_BUS_ERROR_UNKNOWN_OBJECT);
  EXPECT_EQ(query(own, 999, 0), SD_BUS_ERROR_FAILED);
  EXPECT_EQ(query(own, loaded, 1), SD_BUS_ERROR_FAILED);

  RawClient stranger;
  EXPECT_EQ(stranger.outcome(stranger.send("QueryNetwork", "tt", own, loaded)),
            SD_BUS_ERROR_UNKNOWN_OBJECT);
  EXPECT_EQ(stranger.outcome(stranger.send("DestroyContext", "t", own)),
            SD_BUS_ERROR_UNKNOWN_OBJECT);
  EXPECT_EQ(client.outcome(client.send("DestroyNetwork", "tt", own, loaded)), "");
  EXPECT_EQ(client.outcome(client.send("QueryNetwork", "tt", own, loaded)),
            SD_BUS_ERROR_UNKNOWN_OBJECT);
}

TEST_F(Service, ALongJobBlocksNobodyAndCanBeCancelled) {
  BusyClient busy;
  const size_t queued = busy.send("Run", "ttu", busy.context, busy.network, 0);
  ASSERT_TRUE(succeeds(create(scramble_file({4}))));
  EXPECT_EQ(run_into(bind_file(std::as_bytes(std::span(kValues)))), scrambled(1));
  EXPECT_EQ(busy.outcome(busy.send("QueryNetwork", "tt", busy.context, busy.network)), "");
  EXPECT_FALSE(busy.answered(busy.job));

  busy.send("Cancel", "tt", busy.context, busy.network);
  EXPECT_EQ(busy.outcome(busy.job), NPUMGR_ERROR_CANCELLED);
  EXPECT_EQ(busy.outcome(queued), NPUMGR_ERROR_CANCELLED);
  EXPECT_EQ(busy.outcome(busy.send("Run", "ttu", busy.context, busy.network, 1000)),
            SD_BUS_ERROR_TIMEOUT);
}

TEST_F(Service, AClientThatLeavesMidJobLeavesNothingBehind) {
  ASSERT_TRUE(succeeds(create(scramble_file({4}))));
  const UniqueFd file = bind_file(std::as_bytes(std::span(kValues)));
  run_into(file);
  const size_t before = service_resources();
  for (int round = 0; round < 3; ++round) {
    const BusyClient busy;
    EXPECT_GT(service_resources(), before);
  }
  EXPECT_NO_THROW(await([&] { return service_resources() <= before; }));
  EXPECT_EQ(run_into(file), scrambled(1));
}

TEST_F(Service, LimitsAUserAcrossConnections) {
  EXPECT_TRUE(
      gives(create(scramble_file({1 << 30})), NPUMGR_STATUS_ERR_LIMIT, "bytes of networks"));
  std::array<npumgr_context, 31> more{};
  for (auto& other : more) ASSERT_TRUE(succeeds(npumgr_context_create(0, 0, &other)));
  npumgr_context excess = nullptr;
  EXPECT_TRUE(gives(npumgr_context_create(0, 0, &excess), NPUMGR_STATUS_ERR_LIMIT, "32 contexts"));
  EXPECT_TRUE(succeeds(npumgr_context_destroy(more[0])));
  EXPECT_TRUE(succeeds(npumgr_context_create(0, 0, more.data())));
  for (npumgr_context other : more) npumgr_context_destroy(other);
}

TEST_F(Service, GrantsHighPriorityOnlyToACallerThatHasIt) {
  const Words high{"CreateContext", "ui", "0", "1"};
  const std::string status = file_text("/proc/self/status");
  const uint64_t capabilities = std::stoull(status.substr(status.find("CapEff:") + 7), nullptr, 16);
  Words without_capability;
  if (::geteuid() == 0 && (capabilities >> CAP_SYS_NICE & 1) != 0) {
    EXPECT_TRUE(holds(output_of(busctl_call(high)), "t "));
    without_capability = {"setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"};
  }
  EXPECT_TRUE(holds(output_of(busctl_call(high, without_capability), 1), "denied"));
  EXPECT_TRUE(holds(output_of(busctl_call({"CreateContext", "ui", "0", "2"}), 1), "priority is 2"));
}

TEST_F(Service, AnswersBusctl) {
  EXPECT_EQ(output_of(busctl_call({"ListDevices"})),
            formatted("as 1 \"{}\"\n", std::getenv("NPU_DEVICE")));
  EXPECT_TRUE(holds(output_of(busctl_call({"QueryDevice", "u", "0"})), "v a{sv} 8 \"name\" s"));
  const std::string xml = output_of({"busctl", "--address=" + address, "introspect",
                                     "--xml-interface", NPUMGR_BUS_NAME, NPUMGR_OBJECT});
  EXPECT_TRUE(holds(xml, R"(<arg type="u" name="outputs" direction="out"/>)"));
  EXPECT_TRUE(holds(output_of({NPUMGRD_PROGRAM, "--session"}, 1), "another service"));
}

TEST_F(PrivateBus, TheExampleStartsTheServiceByActivation) {
  std::string entry = file_text(NPU_PACKAGING_FOLDER "/" NPUMGR_BUS_NAME ".session.service.in");
  const std::string_view installed = "@CMAKE_INSTALL_FULL_BINDIR@/npumgrd";
  entry.replace(entry.find(installed), installed.size(), NPUMGRD_PROGRAM);
  write_file(NPUMGR_BUS_NAME ".service", std::as_bytes(std::span(entry)));
  start_bus(formatted("<type>session</type><servicedir>{}</servicedir>{}", folder, kOpenPolicy));
  const std::string output =
      output_of({NPUMGR_EXAMPLE_PROGRAM, write_file("model.npu", three_output_file())});
  EXPECT_TRUE(holds(output, "input 0: image, int8 [1,4], 4 bytes\noutput 0: z_boxes"));
  EXPECT_TRUE(holds(output, "output 2 begins with the bytes 12 12 12 12\n"));
}

TEST_F(PrivateBus, TheSystemPolicyAdmitsOnlyThoseWhoMayUseTheDevice) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can call as another user";
  fs::permissions(folder, fs::perms::others_exec, fs::perm_options::add);
  start_bus(R"(
      <policy context="default">
        <allow user="*"/><allow receive_sender="*"/><allow send_type="method_return"/>
        <allow send_type="error"/><allow send_destination="org.freedesktop.DBus"/>
      </policy>
      <include>)" NPU_PACKAGING_FOLDER "/" NPUMGR_BUS_NAME ".conf</include>");
  start_service({});
  EXPECT_TRUE(holds(output_of(busctl_call({"ListDevices"})), "as 1"));
  const Words nobody{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};
  EXPECT_TRUE(holds(output_of(busctl_call({"ListDevices"}, nobody), 1), "denied"));
}

}  // namespace
}  // namespace npu::test
