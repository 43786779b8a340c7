// SPDX-License-Identifier: GPL-2.0-only
/* The PCI transport: an ivshmem-doorbell device whose peer is npu-device. */

#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/pci.h>

#include "npu_core.h"
#include "npu_recovery.h"

/** struct npu_pci - The PCI side of a device. */
struct npu_pci {
	/** @transport: What the core sees. */
	struct npu_transport transport;
	/** @registers: BAR 0. */
	void __iomem *registers;
	/** @peer: The ivshmem peer that owns the doorbells. */
	u16 peer;
};

static void npu_pci_ring(struct npu_transport *transport, unsigned int doorbell)
{
	struct npu_pci *pci = container_of(transport, struct npu_pci, transport);

	writel((u32)pci->peer << 16 | doorbell, pci->registers + NPU_PCI_DOORBELL);
}

/* There is no revoke: the peer reaches all of the guest's memory, whatever the guest does. */
static const struct npu_transport_ops npu_pci_ops = {
	.type = DRM_NPU_TRANSPORT_PCI,
	.ring = npu_pci_ring,
};

static irqreturn_t npu_pci_interrupt(int irq, void *npu)
{
	npu_device_interrupt(npu);
	return IRQ_HANDLED;
}

static int npu_pci_map(struct pci_dev *pdev, struct npu_pci *pci)
{
	resource_size_t start = pci_resource_start(pdev, NPU_PCI_SHARED_BAR);
	struct device *dev = &pdev->dev;

	if (!devm_request_mem_region(dev, start, NPU_SHARED_SIZE, DRM_NPU_DRIVER_NAME))
		return -EBUSY;

	/* The BAR is the host's RAM, so it is mapped as memory. */
	pci->transport.shared = devm_memremap(dev, start, NPU_SHARED_SIZE, MEMREMAP_WB);
	if (IS_ERR(pci->transport.shared))
		return PTR_ERR(pci->transport.shared);

	pci->registers = devm_ioremap_resource(dev, &pdev->resource[NPU_PCI_REGISTER_BAR]);
	return IS_ERR(pci->registers) ? PTR_ERR(pci->registers) : 0;
}

static int npu_pci_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct device *dev = &pdev->dev;
	struct npu_device *npu;
	struct npu_pci *pci;
	int err;

	/* On revision 0 the shared memory may not be there yet, so even reading it is unsafe. */
	if (!pdev->revision || pci_resource_len(pdev, NPU_PCI_SHARED_BAR) < NPU_SHARED_SIZE)
		return -ENODEV;

	pci = devm_kzalloc(dev, sizeof(*pci), GFP_KERNEL);
	if (!pci)
		return -ENOMEM;
	pci->transport.ops = &npu_pci_ops;

	err = pcim_enable_device(pdev) ?: npu_pci_map(pdev, pci);
	if (err)
		return err;

	npu = npu_device_create(dev, &pci->transport);
	if (IS_ERR(npu))
		return PTR_ERR(npu);

	pci->peer = npu_observe(&npu->control->doorbell_peer);
	pci_set_drvdata(pdev, npu);
	pci_set_master(pdev);

	err = pci_alloc_irq_vectors(pdev, 1, 1, PCI_IRQ_MSIX);
	if (err < 0)
		return dev_err_probe(dev, err, "cannot enable MSI-X\n");

	err = devm_request_irq(dev, pci_irq_vector(pdev, 0), npu_pci_interrupt, 0,
			       DRM_NPU_DRIVER_NAME, npu);
	return err ?: npu_device_register(npu);
}

static void npu_pci_remove(struct pci_dev *pdev)
{
	npu_device_remove(pci_get_drvdata(pdev));
}

static void npu_pci_shutdown(struct pci_dev *pdev)
{
	npu_recovery_halt(pci_get_drvdata(pdev));
}

/* A dead device fails its jobs, and is no reason to keep the machine awake. */
static int npu_pci_suspend(struct device *dev)
{
	npu_recovery_suspend(dev_get_drvdata(dev));
	return 0;
}

static int npu_pci_resume(struct device *dev)
{
	npu_recovery_resume(dev_get_drvdata(dev));
	return 0;
}

static DEFINE_SIMPLE_DEV_PM_OPS(npu_pci_pm_ops, npu_pci_suspend, npu_pci_resume);

static const struct pci_device_id npu_pci_ids[] = {
	{ PCI_DEVICE(NPU_PCI_VENDOR, NPU_PCI_DEVICE) },
	{}
};
MODULE_DEVICE_TABLE(pci, npu_pci_ids);

static struct pci_driver npu_pci_driver = {
	.name = DRM_NPU_DRIVER_NAME,
	.id_table = npu_pci_ids,
	.probe = npu_pci_probe,
	.remove = npu_pci_remove,
	.shutdown = npu_pci_shutdown,
	.driver.pm = pm_sleep_ptr(&npu_pci_pm_ops),
};

int npu_pci_register(void)
{
	return pci_register_driver(&npu_pci_driver);
}

void npu_pci_unregister(void)
{
	pci_unregister_driver(&npu_pci_driver);
}
