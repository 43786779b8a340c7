// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "firmware/host/link.h"

namespace npu {

// An ivshmem server for one QEMU. `ram_file` backs the guest's RAM; if it is missing it is made,
// and removed again at the end. The socket's path exists only while it listens.
std::unique_ptr<Link> open_pci_link(const std::string& socket, const std::string& ram_file,
                                    const std::vector<RamRegion>& regions);

}  // namespace npu
