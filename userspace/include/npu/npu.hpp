// SPDX-License-Identifier: MIT
//
// libnpu for C++20: owners for the handles of <npu/npu.h>, whose rules hold here too. A failure is
// an npu::Error. Every owner can be moved and not copied; get() gives its handle.
#pragma once

#include <npu/npu.h>
#include <npu/device.hpp>
#include <npu/image.hpp>
#include <npu/model.hpp>
#include <npu/pipeline.hpp>
#include <npu/session.hpp>
#include <npu/status.hpp>
#include <npu/tensor.hpp>
