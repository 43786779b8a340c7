/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_MMU_H
#define NPU_MMU_H

#include <linux/xarray.h>

struct npu_device;
struct npu_dma;

/** struct npu_mmu - One set of page tables. The owner serialises changes. */
struct npu_mmu {
	/** @npu: The device that walks them. */
	struct npu_device *npu;
	/** @tables: Each table's &struct npu_dma_page, kept until the end. */
	struct xarray tables;
	/** @root: Bus address of the root table. */
	u64 root;
	/** @abandoned: A device that could not be stopped may still walk the tables. */
	bool abandoned;
};

int npu_mmu_init(struct npu_mmu *mmu, struct npu_device *npu);
void npu_mmu_abandon(struct npu_mmu *mmu);
void npu_mmu_fini(struct npu_mmu *mmu);
int npu_mmu_map(struct npu_mmu *mmu, u64 address, const struct npu_dma *dma);
void npu_mmu_unmap(struct npu_mmu *mmu, u64 address, u64 size);

#endif
