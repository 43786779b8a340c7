/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NPU_DMA_H
#define NPU_DMA_H

#include <linux/scatterlist.h>

#include <drm/drm_mm.h>

struct dma_buf;
struct npu_device;

/** struct npu_dma - System memory that the device can reach by bus address. */
struct npu_dma {
	/** @link: In &npu_device.dma_list while mapped. */
	struct list_head link;
	/** @table: The mapped pages, or NULL. Stable inside drm_dev_enter(). */
	struct sg_table *table;
	/** @own_table: What @table points to, unless there is an @attachment. */
	struct sg_table own_table;
	/** @attachment: The attachment that made @table and ends with it, or NULL. */
	struct dma_buf_attachment *attachment;
	/** @size: Bytes, in whole pages. */
	size_t size;
	/** @writable: Whether the device may write. */
	bool writable;
	/** @window: If the transport allocated it, the bus addresses, in place of @table's. */
	struct drm_mm_node window;
};

/** struct npu_dma_page - One zeroed page that the driver writes and the device reads. */
struct npu_dma_page {
	/** @dma: Its mapping. */
	struct npu_dma dma;
	/** @words: Its contents. */
	__le64 *words;
	/** @address: Its bus address. */
	u64 address;
};

int npu_dma_map_pages(struct npu_device *npu, struct npu_dma *dma, struct page **pages,
		      size_t size, bool writable);
int npu_dma_map_dma_buf(struct npu_device *npu, struct npu_dma *dma, struct dma_buf *dma_buf);
void npu_dma_unmap(struct npu_device *npu, struct npu_dma *dma);
void npu_dma_unmap_all(struct npu_device *npu);

int npu_dma_page_init(struct npu_device *npu, struct npu_dma_page *page);
void npu_dma_page_fini(struct npu_device *npu, struct npu_dma_page *page);

#endif
