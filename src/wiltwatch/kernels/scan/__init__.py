"""The selective scan's loops for the CPU and the GPU."""
