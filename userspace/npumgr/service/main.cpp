// SPDX-License-Identifier: MIT
#include <cstdio>

#include <CLI/CLI.hpp>

#include "userspace/npumgr/service/service.h"

int main(int count, char** arguments) {
  constexpr int kWrongCall = 2;
  CLI::App app("The NPU as a D-Bus service.", "npumgrd");
  npu::manager::Settings settings;
  try {
    app.add_flag("--session", settings.session_bus, "Use the session bus, not the system bus");
    app.add_option("--device", settings.device, "Offer only this device: embedded, or a node")
        ->envname("NPU_DEVICE");
    app.add_option("--user-memory", settings.user_memory_bytes,
                   "Memory for one user's networks (default: 4G)")
        ->transform(CLI::AsSizeValue(false).description(""))
        ->type_name("SIZE");
    app.parse(count, arguments);
    npu::manager::serve(settings);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongCall;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "npumgrd: error: %s\n", error.what());
    return 1;
  }
}
