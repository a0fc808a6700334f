"""The losses that are families of `KernelModel`."""
