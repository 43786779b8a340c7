// SPDX-License-Identifier: GPL-2.0-only
/*
 * Not part of the module. Kbuild compiles this once for each feature, and defines
 * NPU_HAVE_<feature> where that works: stable kernels take changes of API from later
 * releases, so a version number says nothing.
 */

#include <drm/gpu_scheduler.h>

int npu_probe(void);

int npu_probe(void)
{
#if defined(NPU_PROBE_SCHED_INIT_ARGS)
	return sizeof(struct drm_sched_init_args);
#elif defined(NPU_PROBE_SCHED_NUM_RQS)
	return offsetof(struct drm_sched_init_args, num_rqs);
#elif defined(NPU_PROBE_SCHED_CLIENT_ID)
	return drm_sched_job_init(NULL, NULL, 1, NULL, 0);
#else
	return 0;
#endif
}
