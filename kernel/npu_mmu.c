// SPDX-License-Identifier: GPL-2.0-only
/* The page tables of the device contract. Level 0 is the root. */

#include <linux/mm.h>
#include <linux/slab.h>

#include <drm/drm_drv.h>

#include "npu_core.h"
#include "npu_dma.h"
#include "npu_mmu.h"

#define NPU_LAST_LEVEL		(NPU_TABLE_LEVELS - 1)
#define NPU_LAST_TABLE_SPAN	(NPU_PAGE_SIZE * NPU_TABLE_ENTRIES)

/* log2 of the bytes that one entry at this level covers. */
static unsigned int npu_entry_shift(unsigned int level)
{
	return NPU_PAGE_SHIFT + (NPU_LAST_LEVEL - level) * NPU_TABLE_SHIFT;
}

static unsigned long npu_table_key(unsigned int level, u64 address)
{
	return (address >> (npu_entry_shift(level) + NPU_TABLE_SHIFT)) * NPU_TABLE_LEVELS + level;
}

static void npu_mmu_set(struct npu_mmu *mmu, unsigned int level, u64 address, u64 entry)
{
	struct npu_dma_page *table = xa_load(&mmu->tables, npu_table_key(level, address));
	unsigned int index = (address >> npu_entry_shift(level)) % NPU_TABLE_ENTRIES;

	WRITE_ONCE(table->words[index], cpu_to_le64(entry));
}

static struct npu_dma_page *npu_mmu_add_table(struct npu_mmu *mmu, unsigned long key)
{
	struct npu_dma_page *table;
	int err;

	table = kmalloc(sizeof(*table), GFP_KERNEL_ACCOUNT);
	if (!table)
		return ERR_PTR(-ENOMEM);

	err = npu_dma_page_init(mmu->npu, table);
	if (err)
		goto err_free;

	err = xa_insert(&mmu->tables, key, table, GFP_KERNEL_ACCOUNT);
	if (err)
		goto err_fini;
	return table;

err_fini:
	npu_dma_page_fini(mmu->npu, table);
err_free:
	kfree(table);
	return ERR_PTR(err);
}

/* Makes the tables on the way to an address. */
static int npu_mmu_reserve(struct npu_mmu *mmu, u64 address)
{
	for (unsigned int level = 1; level <= NPU_LAST_LEVEL; level++) {
		unsigned long key = npu_table_key(level, address);
		struct npu_dma_page *table;

		if (xa_load(&mmu->tables, key))
			continue;

		table = npu_mmu_add_table(mmu, key);
		if (IS_ERR(table))
			return PTR_ERR(table);

		/* The device may be walking the parent: let it see only a zeroed child. */
		dma_wmb();
		npu_mmu_set(mmu, level - 1, address, table->address | NPU_PTE_VALID);
	}
	return 0;
}

static void npu_mmu_fill(struct npu_mmu *mmu, u64 address, u64 first_entry, u64 size)
{
	for (u64 offset = 0; offset < size; offset += NPU_PAGE_SIZE)
		npu_mmu_set(mmu, NPU_LAST_LEVEL, address + offset, first_entry + offset);
}

static void npu_mmu_fill_segments(struct npu_mmu *mmu, u64 address, const struct npu_dma *dma,
				  u64 flags)
{
	u64 end = address + dma->size;
	struct scatterlist *segment;
	unsigned int i;

	for_each_sgtable_dma_sg(dma->table, segment, i) {
		u64 size = min_t(u64, sg_dma_len(segment), end - address);

		npu_mmu_fill(mmu, address, sg_dma_address(segment) | flags, size);
		address += size;
	}
}

/* Maps all of the memory, or on failure none. */
int npu_mmu_map(struct npu_mmu *mmu, u64 address, const struct npu_dma *dma)
{
	u64 flags = NPU_PTE_VALID | (dma->writable ? NPU_PTE_WRITABLE : 0);
	int err, cookie;

	/* A job that has failed may yet write to the address, which was its buffer's. */
	if (READ_ONCE(mmu->abandoned))
		return -ENODEV;

	for (u64 span = round_down(address, NPU_LAST_TABLE_SPAN); span < address + dma->size;
	     span += NPU_LAST_TABLE_SPAN) {
		err = npu_mmu_reserve(mmu, span);
		if (err)
			return err;
	}

	if (!drm_dev_enter(&mmu->npu->drm, &cookie))
		return -ENODEV;

	if (drm_mm_node_allocated(&dma->window))
		npu_mmu_fill(mmu, address, dma->window.start | flags, dma->size);
	else
		npu_mmu_fill_segments(mmu, address, dma, flags);

	drm_dev_exit(cookie);
	return 0;
}

/* No command names the range, and the device keeps no translation, so nothing is flushed. */
void npu_mmu_unmap(struct npu_mmu *mmu, u64 address, u64 size)
{
	for (u64 offset = 0; offset < size; offset += NPU_PAGE_SIZE)
		npu_mmu_set(mmu, NPU_LAST_LEVEL, address + offset, 0);
}

int npu_mmu_init(struct npu_mmu *mmu, struct npu_device *npu)
{
	struct npu_dma_page *root;

	mmu->npu = npu;
	xa_init(&mmu->tables);

	root = npu_mmu_add_table(mmu, npu_table_key(0, 0));
	if (IS_ERR(root))
		return PTR_ERR(root);

	mmu->root = root->address;
	return 0;
}

/* For a device that cannot be stopped: each walk that it begins from now on faults. */
void npu_mmu_abandon(struct npu_mmu *mmu)
{
	if (mmu->abandoned)
		return;

	WRITE_ONCE(mmu->abandoned, true);
	for (u64 index = 0; index < NPU_TABLE_ENTRIES; index++)
		npu_mmu_set(mmu, 0, index << npu_entry_shift(0), 0);
}

void npu_mmu_fini(struct npu_mmu *mmu)
{
	struct npu_dma_page *table;
	unsigned long key;

	xa_for_each(&mmu->tables, key, table) {
		if (mmu->abandoned)
			get_page(virt_to_page(table->words));
		npu_dma_page_fini(mmu->npu, table);
		kfree(table);
	}
	xa_destroy(&mmu->tables);
}
