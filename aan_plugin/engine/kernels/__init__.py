"""One small set of operations, three times: in torch (the reference), in C++ for the CPU, and in Triton for CUDA."""
