"""What each of NVIDIA's Xid codes means, after its catalogue of October 2025 and driver 595.

A code that is absent is unused or newer.
"""

# Faults of the GPU, its firmware or its links, after which it needs a reset or a repair.
HARDWARE = {
    46: "the GPU stopped working",
    48: "double-bit ECC error",
    54: "a power cable is not connected",
    62: "internal micro-controller halt",
    64: "a row remap failed",
    74: "NVLink error",
    79: "the GPU has fallen off the bus",
    95: "uncontained ECC error",
    109: "a switch between programs timed out",
    110: "security fault",
    119: "GSP firmware timeout",
    120: "GSP firmware error",
    136: "a link did not come up",
    140: "unrecovered ECC error",
    143: "the GPU did not start",
    151: "the encryption keys could not be changed",
    155: "an NVLink went down",
    156: "a part of the GPU was retired",
    158: "fatal timeout",
    167: "fatal PCIe timeout",
    171: "uncorrectable error in DRAM",
    172: "uncorrectable error in SRAM",
    173: "the link to the CPU failed",
}
# What a faulty or killed program leaves behind on a healthy GPU.
PROGRAM = {
    11: "a program sent invalid commands",
    13: "graphics engine exception",
    25: "a program sent forbidden commands",
    31: "memory page fault",
    32: "a program sent corrupt commands",
    43: "a program was stopped",
    45: "clean-up after another error",
    69: "a program misused the graphics engine",
}
# Those for which the catalogue asks no action.
NOTICES = {
    **dict.fromkeys([37, 38], "the firmware reported an error, and went on"),
    44: "graphics fault in a switch between programs",
    63: "a row remap was recorded",
    **dict.fromkeys([66, 67], "the driver made a forbidden access"),
    93: "the GPU's own records were written too often",
    **dict.fromkeys([106, 107], "test message"),
    121: "corrected error on the link to the CPU",
    137: "a program made a forbidden access over NVLink",
    141: "error in CUDA's fast path",
    152: "memory fault in the deep-learning accelerator",
    153: "timeout in the deep-learning accelerator",
    160: "a memory channel is to be retired",
    162: "power smoothing is on again",
}
# On Blackwell. The line says whether it is fatal.
NVLINK = dict.fromkeys(range(144, 151), "NVLink error")
RECOVERY_ACTION = 154
# One of these proves nothing against the GPU, but they should not recur.
SUSPECT = {
    8: "the GPU stopped working on a program",
    **dict.fromkeys([39, 40, 41, 70, 71, 72, 75, 76, 77, 85], "copy engine error"),
    **dict.fromkeys(range(126, 136), "copy engine error"),
    60: "video processor error",
    **dict.fromkeys([68, 83, 84, 88, 89, 96, 97, 98], "video decoder error"),
    78: "a virtual GPU did not start",
    80: "corrupt data reached the GPU",
    **dict.fromkeys([82, *range(99, 106)], "JPEG engine error"),
    **dict.fromkeys([86, 139], "optical flow engine error"),
    92: "high rate of single-bit ECC errors",
    94: "contained ECC error",
    142: "video encoder error",
    157: "a part of the GPU could not be retired",
    159: "error in a message between the GPU and the CPU",
    161: "a memory channel could not be retired",
    163: "power smoothing was turned off",
    164: "the power smoothing circuit is nearly worn out",
    165: "the power smoothing circuit is worn out",
    166: "traffic came before its link was encrypted",
    168: "errors in write-protected memory",
    169: "the security micro-controller halted",
    170: "interrupt in confidential computing",
}
MEANINGS = {
    **HARDWARE,
    **PROGRAM,
    **NOTICES,
    **NVLINK,
    **SUSPECT,
    RECOVERY_ACTION: "the driver changed what it wants done",
}
