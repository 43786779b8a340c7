// SPDX-License-Identifier: GPL-2.0-only
/*
 * Accounts by user. Anyone can open the node many times, so the limits of a client
 * alone would let one user take every ring, program slot and byte of device memory.
 */

#include <linux/cred.h>
#include <linux/math64.h>
#include <linux/moduleparam.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "npu_client.h"
#include "npu_user.h"

static unsigned int user_percent = 75;
module_param(user_percent, uint, 0644);
MODULE_PARM_DESC(user_percent, "Share of a device that one user may hold (default 75)");

/* Whoever makes a user namespace answers for all of its ids, unless that is root. */
static kuid_t npu_accountable_uid(const struct cred *cred)
{
	kuid_t uid = cred->uid;

	for (const struct user_namespace *ns = cred->user_ns; ns->parent; ns = ns->parent) {
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			uid = ns->owner;
	}
	return uid;
}

/* Counts one more client of the calling user. Returns NULL if there is no memory. */
struct npu_user *npu_user_get_current(struct npu_device *npu)
{
	struct npu_user *fresh __free(kfree) = kzalloc(sizeof(*fresh), GFP_KERNEL_ACCOUNT);
	kuid_t uid = npu_accountable_uid(current_cred());
	struct npu_user *user;

	if (!fresh)
		return NULL;

	guard(spinlock_irqsave)(&npu->lock);

	list_for_each_entry(user, &npu->users, link) {
		if (uid_eq(user->uid, uid)) {
			user->clients++;
			return user;
		}
	}

	fresh->uid = uid;
	fresh->clients = 1;
	list_add(&fresh->link, &npu->users);
	return_ptr(fresh);
}

void npu_user_put(struct npu_device *npu, struct npu_user *user)
{
	guard(spinlock_irqsave)(&npu->lock);

	if (--user->clients)
		return;

	list_del(&user->link);
	kfree(user);
}

/* Whether the client's user may hold so much of something, of which the device has a total. */
bool npu_user_may_hold(const struct npu_client *client, u64 amount, u64 total)
{
	return client->exempt ||
	       amount <= mul_u64_u32_div(total, min(READ_ONCE(user_percent), 100U), 100);
}
