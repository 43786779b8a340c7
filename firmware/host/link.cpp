// SPDX-License-Identifier: MIT
#include "firmware/host/link.h"

#include <sys/eventfd.h>

#include "base/error.h"

namespace npu {

Wiring::Wiring() : interrupt(make_event()) {
  for (UniqueFd& doorbell : doorbells) doorbell = make_event();
}

UniqueFd make_event() {
  UniqueFd event(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!event) fail_errno("cannot make an eventfd");
  return event;
}

// It can only fail on a full counter, which is signalled already.
void signal_event(int event) {
  ::eventfd_write(event, 1);
}

void clear_event(int event) {
  eventfd_t count = 0;
  ::eventfd_read(event, &count);
}

}  // namespace npu
