// SPDX-License-Identifier: GPL-2.0-only
/*
 * Bus addresses for system memory. Buffers can outlive the device's binding and DMA
 * mappings may not, so every mapping is listed and removal undoes those that remain.
 */

#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>

#include <drm/drm_drv.h>

#include "npu_core.h"
#include "npu_dma.h"

/* Memory that needs syncing is refused, so there is never anything to sync. */
#define NPU_DMA_ATTRIBUTES DMA_ATTR_SKIP_CPU_SYNC

static void npu_dma_release_table(struct npu_device *npu, struct npu_dma *dma)
{
	struct dma_buf_attachment *attachment = dma->attachment;

	if (attachment) {
		dma_buf_unmap_attachment_unlocked(attachment, dma->table, DMA_BIDIRECTIONAL);
		dma_buf_detach(attachment->dmabuf, attachment);
	} else {
		dma_unmap_sgtable(npu->drm.dev, dma->table, DMA_BIDIRECTIONAL, NPU_DMA_ATTRIBUTES);
		sg_free_table(dma->table);
	}
	dma->table = NULL;
}

static int npu_dma_check(struct npu_device *npu, const struct npu_dma *dma)
{
	struct scatterlist *segment;
	u64 total = 0;
	unsigned int i;

	for_each_sgtable_dma_sg(dma->table, segment, i) {
		if (!PAGE_ALIGNED(sg_dma_address(segment) | sg_dma_len(segment)))
			return -EINVAL;
		if (dma_need_sync(npu->drm.dev, sg_dma_address(segment)))
			return -EOPNOTSUPP;
		total += sg_dma_len(segment);
	}
	return total >= dma->size ? 0 : -EINVAL;
}

/* Takes over dma->table, and releases it on failure. */
static int npu_dma_add(struct npu_device *npu, struct npu_dma *dma)
{
	int err = npu_dma_check(npu, dma);

	if (!err && npu->transport->ops->map)
		err = npu->transport->ops->map(npu->transport, dma);
	if (err) {
		npu_dma_release_table(npu, dma);
		return err;
	}

	guard(mutex)(&npu->dma_lock);

	list_add(&dma->link, &npu->dma_list);
	return 0;
}

static int npu_dma_table_from_pages(struct npu_device *npu, struct npu_dma *dma,
				    struct page **pages)
{
	struct sg_table *table = &dma->own_table;
	int err;

	err = sg_alloc_table_from_pages(table, pages, dma->size >> PAGE_SHIFT, 0, dma->size,
					GFP_KERNEL) ?:
	      dma_map_sgtable(npu->drm.dev, table, DMA_BIDIRECTIONAL, NPU_DMA_ATTRIBUTES);
	if (err)
		sg_free_table(table);
	else
		dma->table = table;
	return err;
}

static int npu_dma_table_from_dma_buf(struct npu_device *npu, struct npu_dma *dma,
				      struct dma_buf *dma_buf)
{
	struct sg_table *table;

	dma->attachment = dma_buf_attach(dma_buf, npu->drm.dev);
	if (IS_ERR(dma->attachment))
		return PTR_ERR(dma->attachment);

	table = dma_buf_map_attachment_unlocked(dma->attachment, DMA_BIDIRECTIONAL);
	if (IS_ERR(table)) {
		dma_buf_detach(dma_buf, dma->attachment);
		return PTR_ERR(table);
	}

	dma->table = table;
	return 0;
}

int npu_dma_map_pages(struct npu_device *npu, struct npu_dma *dma, struct page **pages,
		      size_t size, bool writable)
{
	int err, cookie;

	if (!drm_dev_enter(&npu->drm, &cookie))
		return -ENODEV;

	*dma = (struct npu_dma){ .size = size, .writable = writable };
	err = npu_dma_table_from_pages(npu, dma, pages) ?: npu_dma_add(npu, dma);
	drm_dev_exit(cookie);
	return err;
}

/* The device may write only if the dma-buf's file may. The caller keeps the dma-buf alive. */
int npu_dma_map_dma_buf(struct npu_device *npu, struct npu_dma *dma, struct dma_buf *dma_buf)
{
	int err, cookie;

	if (!drm_dev_enter(&npu->drm, &cookie))
		return -ENODEV;

	*dma = (struct npu_dma){
		.size = PAGE_ALIGN(dma_buf->size),
		.writable = dma_buf->file->f_mode & FMODE_WRITE,
	};
	err = npu_dma_table_from_dma_buf(npu, dma, dma_buf) ?: npu_dma_add(npu, dma);
	drm_dev_exit(cookie);
	return err;
}

static void npu_dma_unmap_locked(struct npu_device *npu, struct npu_dma *dma)
{
	if (npu->transport->ops->unmap)
		npu->transport->ops->unmap(npu->transport, dma);
	list_del(&dma->link);
	npu_dma_release_table(npu, dma);
}

/* Does nothing if the memory is not mapped. */
void npu_dma_unmap(struct npu_device *npu, struct npu_dma *dma)
{
	guard(mutex)(&npu->dma_lock);

	if (dma->table)
		npu_dma_unmap_locked(npu, dma);
}

void npu_dma_unmap_all(struct npu_device *npu)
{
	struct npu_dma *dma, *next;

	guard(mutex)(&npu->dma_lock);

	list_for_each_entry_safe(dma, next, &npu->dma_list, link)
		npu_dma_unmap_locked(npu, dma);
}

int npu_dma_page_init(struct npu_device *npu, struct npu_dma_page *page)
{
	struct npu_dma *dma = &page->dma;
	struct page *memory;
	int err;

	memory = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (!memory)
		return -ENOMEM;

	err = npu_dma_map_pages(npu, dma, &memory, PAGE_SIZE, false);
	if (err) {
		__free_page(memory);
		return err;
	}

	page->words = page_address(memory);

	guard(mutex)(&npu->dma_lock);

	if (drm_mm_node_allocated(&dma->window))
		page->address = dma->window.start;
	else
		page->address = dma->table ? sg_dma_address(dma->table->sgl) : 0;
	return 0;
}

void npu_dma_page_fini(struct npu_device *npu, struct npu_dma_page *page)
{
	npu_dma_unmap(npu, &page->dma);
	free_page((unsigned long)page->words);
}
