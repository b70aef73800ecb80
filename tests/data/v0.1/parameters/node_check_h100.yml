# H100 SXM. Add the number that you expect with --set expect.gpus=8.
# The PCIe card is 10de:2331.
notebook: node_check
expect: {model: H100, pci_id: "10de:2330"}
sustain: 10s
sustain_precisions: [bf16, fp8]
