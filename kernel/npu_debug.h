/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_DEBUG_H
#define NPU_DEBUG_H

#include "npu_core.h"

const char *npu_reset_reason_name(enum npu_reset_reason reason);

int npu_debug_init(struct npu_device *npu);
void npu_debug_register(struct npu_device *npu);
void npu_debug_capture(struct npu_device *npu);
void npu_debug_fini(struct npu_device *npu);

#endif
