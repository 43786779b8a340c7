// SPDX-License-Identifier: GPL-2.0-only

#include <linux/mm.h>

#include "npu_fake.h"
#include "npu_gem.h"
#include "npu_vm.h"

#define SCATTERED_PAGES 4
#define SCATTERED_SIZE (SCATTERED_PAGES * PAGE_SIZE)

/** struct scattered - Pages in falling order, so that no two form one segment. */
struct scattered {
	/** @npu: The device that they are mapped for. */
	struct npu_device *npu;
	/** @pages: The pages. */
	struct page *pages[SCATTERED_PAGES];
	/** @dma: Their mapping. */
	struct npu_dma dma;
	/** @mmu: Empty page tables to put them in. */
	struct npu_mmu mmu;
};

static void scattered_free(void *data)
{
	struct scattered *memory = data;

	npu_mmu_fini(&memory->mmu);
	npu_dma_unmap(memory->npu, &memory->dma);
	__free_pages(memory->pages[SCATTERED_PAGES - 1], order_base_2(SCATTERED_PAGES));
}

static struct scattered *scattered_create(struct kunit *test, bool writable)
{
	struct scattered *memory = kunit_kzalloc(test, sizeof(*memory), GFP_KERNEL);
	struct page *first = alloc_pages(GFP_KERNEL, order_base_2(SCATTERED_PAGES));
	struct npu_fake *fake = test->priv;

	KUNIT_ASSERT_TRUE(test, memory && first);
	for (unsigned int i = 0; i < SCATTERED_PAGES; i++)
		memory->pages[i] = first + SCATTERED_PAGES - 1 - i;

	memory->npu = fake->npu;
	KUNIT_ASSERT_EQ(test, npu_mmu_init(&memory->mmu, fake->npu), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, scattered_free, memory), 0);
	KUNIT_ASSERT_EQ(test, npu_dma_map_pages(fake->npu, &memory->dma, memory->pages,
						SCATTERED_SIZE, writable), 0);
	return memory;
}

static u64 entry_at(struct kunit *test, const struct npu_mmu *mmu, u64 address)
{
	return npu_fake_translate(test->priv, mmu->root, address);
}

static void pages_map_in_order_across_table_boundaries(struct kunit *test)
{
	static const u64 ends[] = { SZ_1M, SZ_2M + PAGE_SIZE, SZ_1G + PAGE_SIZE, BIT_ULL(39) };
	struct scattered *memory = scattered_create(test, true);

	for (unsigned int i = 0; i < ARRAY_SIZE(ends); i++) {
		u64 start = ends[i] - SCATTERED_SIZE;

		KUNIT_ASSERT_EQ(test, npu_mmu_map(&memory->mmu, start, &memory->dma), 0);
		for (u64 offset = 0; offset < SCATTERED_SIZE; offset += NPU_PAGE_SIZE) {
			u64 entry = entry_at(test, &memory->mmu, start + offset);

			KUNIT_EXPECT_EQ(test, entry & 0xfff, NPU_PTE_VALID | NPU_PTE_WRITABLE);
			KUNIT_EXPECT_PTR_EQ(test, npu_fake_memory(test->priv, entry & ~0xfffULL),
					    page_address(memory->pages[offset >> PAGE_SHIFT]) +
					    offset_in_page(offset));
		}
		KUNIT_EXPECT_EQ(test, entry_at(test, &memory->mmu, start - 1), 0);
		KUNIT_EXPECT_EQ(test, entry_at(test, &memory->mmu, ends[i]), 0);
	}
}

static void read_only_memory_is_not_writable(struct kunit *test)
{
	struct scattered *memory = scattered_create(test, false);

	KUNIT_ASSERT_EQ(test, npu_mmu_map(&memory->mmu, SZ_2M, &memory->dma), 0);
	KUNIT_EXPECT_EQ(test, entry_at(test, &memory->mmu, SZ_2M) & 0xfff, NPU_PTE_VALID);
}

static void unmapping_clears_only_its_own_entries(struct kunit *test)
{
	struct scattered *memory = scattered_create(test, true);
	struct npu_mmu *mmu = &memory->mmu;

	for (unsigned int i = 0; i < 3; i++)
		KUNIT_ASSERT_EQ(test, npu_mmu_map(mmu, i * SCATTERED_SIZE, &memory->dma), 0);
	npu_mmu_unmap(mmu, SCATTERED_SIZE, SCATTERED_SIZE);

	for (u64 address = 0; address < 3 * SCATTERED_SIZE; address += NPU_PAGE_SIZE)
		KUNIT_EXPECT_EQ(test, !entry_at(test, mmu, address), address / SCATTERED_SIZE == 1);
}

static void mapping_lasts_until_its_last_reference(struct kunit *test)
{
	struct npu_fake *fake = test->priv;
	struct npu_mmu *mmu = &fake->client->vm->mmu;
	struct npu_mapping *mapping;
	u64 address;

	mapping = npu_gem_create_private(fake->client, 1);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, mapping);
	address = mapping->node.start;

	kref_get(&mapping->references);
	npu_mapping_put(mapping);
	KUNIT_EXPECT_NE(test, entry_at(test, mmu, address), 0);
	npu_mapping_put(mapping);
	KUNIT_EXPECT_EQ(test, entry_at(test, mmu, address), 0);
}

static void buffers_have_a_gap_between_them(struct kunit *test)
{
	struct npu_fake *fake = test->priv;
	struct npu_mmu *mmu = &fake->client->vm->mmu;
	u64 end = fake->queues[0]->payloads->node.start + NPU_PAYLOAD_AREA_SIZE;

	KUNIT_EXPECT_NE(test, entry_at(test, mmu, end - 1), 0);
	KUNIT_EXPECT_EQ(test, entry_at(test, mmu, end), 0);
	KUNIT_EXPECT_NE(test, entry_at(test, mmu, end + PAGE_SIZE), 0);
	KUNIT_EXPECT_EQ(test, entry_at(test, mmu, 0), 0);
}

static void clients_do_not_share_addresses(struct kunit *test)
{
	struct npu_fake *fake = test->priv;
	struct npu_client *other = npu_client_create(fake->npu, 8);
	u64 address = fake->queues[0]->payloads->node.start;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, other);
	KUNIT_EXPECT_EQ(test, entry_at(test, &other->vm->mmu, address), 0);
	npu_client_destroy(other);
}

static struct kunit_case npu_mmu_cases[] = {
	KUNIT_CASE(pages_map_in_order_across_table_boundaries),
	KUNIT_CASE(read_only_memory_is_not_writable),
	KUNIT_CASE(unmapping_clears_only_its_own_entries),
	KUNIT_CASE(mapping_lasts_until_its_last_reference),
	KUNIT_CASE(buffers_have_a_gap_between_them),
	KUNIT_CASE(clients_do_not_share_addresses),
	{}
};

static struct kunit_suite npu_mmu_suite = {
	.name = "npu_mmu",
	.init = npu_fake_init,
	.test_cases = npu_mmu_cases,
};

kunit_test_suite(npu_mmu_suite);
