/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM npu

#if !defined(NPU_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define NPU_TRACE_H

#include <linux/tracepoint.h>

#include <drm/drm_file.h>

#include "npu_client.h"
#include "npu_job.h"
#include "npu_queue.h"

/* A job is named by its fence's context and sequence number, as in the dma_fence events. */
DECLARE_EVENT_CLASS(npu_job,
		    TP_PROTO(const struct npu_job *job),
		    TP_ARGS(job),
		    TP_STRUCT__entry(__field(u64, client)
				     __field(u64, context)
				     __field(u64, sequence)
				     __field(u32, ring)
				     __field(u32, opcode)),
		    TP_fast_assign(__entry->client = job->queue->client->id;
				   __entry->context = job->queue->fence_context;
				   __entry->sequence = job->sequence;
				   __entry->ring = job->queue->ring;
				   __entry->opcode = job->opcode;),
		    TP_printk("client=%llu context=%llu sequence=%llu ring=%u opcode=%u",
			      __entry->client, __entry->context, __entry->sequence, __entry->ring,
			      __entry->opcode));

DEFINE_EVENT(npu_job, npu_job_submit, TP_PROTO(const struct npu_job *job), TP_ARGS(job));
DEFINE_EVENT(npu_job, npu_job_publish, TP_PROTO(const struct npu_job *job), TP_ARGS(job));

TRACE_EVENT(npu_job_end,
	    TP_PROTO(const struct npu_job *job, const struct drm_npu_result *result),
	    TP_ARGS(job, result),
	    TP_STRUCT__entry(__field(u64, context)
			     __field(u64, sequence)
			     __field(u64, transfer_ns)
			     __field(u64, compute_ns)
			     __field(u32, status)),
	    TP_fast_assign(__entry->context = job->queue->fence_context;
			   __entry->sequence = job->sequence;
			   __entry->transfer_ns = result->transfer_ns;
			   __entry->compute_ns = result->compute_ns;
			   __entry->status = result->status;),
	    TP_printk("context=%llu sequence=%llu status=%u transfer_ns=%llu compute_ns=%llu",
		      __entry->context, __entry->sequence, __entry->status, __entry->transfer_ns,
		      __entry->compute_ns));

TRACE_EVENT(npu_reset,
	    TP_PROTO(const struct npu_device *npu, enum npu_reset_reason reason),
	    TP_ARGS(npu, reason),
	    TP_STRUCT__entry(__field(u32, minor)
			     __field(u32, reason)),
	    TP_fast_assign(__entry->minor = npu->drm.accel->index;
			   __entry->reason = reason;),
	    TP_printk("accel=%u reason=%u", __entry->minor, __entry->reason));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE npu_trace
#include <trace/define_trace.h>
