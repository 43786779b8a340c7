// SPDX-License-Identifier: MIT
//
// libnpu. A model describes tensors and needs no device. A session is a model loaded on a device.
// A request is a session's job with its memory bound, ready to run any number of times.
//
// Errors. A call that can fail returns a status, and npu_last_error() then gives the reason.
//
// Ownership. Whatever a create, open, load or import call gives you, you pass to its destroy call
// once; destroying NULL does nothing. Objects keep alive what they use, so any order is right. A
// const pointer that comes from an object lasts as long as the object. Arguments are borrowed only
// for the call, except for memory in an npu_binding.
//
// Threads. Every call may be made from any thread, at the same time as any other on the same
// object except its destruction. The exceptions are stated at npu_request.
//
// Versions. A struct that starts with struct_size grows only at its end, where zero keeps the old
// meaning. Set struct_size to sizeof the struct, also in one that the library fills in. Other
// structs never change. A NULL pointer to options means the defaults, as do zero fields.
#ifndef NPU_NPU_H
#define NPU_NPU_H

#include <npu/device.h>
#include <npu/image.h>
#include <npu/model.h>
#include <npu/pipeline.h>
#include <npu/session.h>
#include <npu/status.h>
#include <npu/tensor.h>

#endif
