"""Schedule for a GPU: from fused kernels to launches on blocks and threads.

schedule    writes each kernel as plain loops, and applies steps to it
automatic   chooses the steps, if the user has not; `products` does so for matrix products
scatters    makes the last of several writes to one element win
launches    finishes a kernel: its grid, its arrays, and which thread stores
barriers    puts a barrier between threads that need each other's results
predicates  keeps every barrier out of branches that only some threads take
scalars     moves the arithmetic between kernels onto the device
"""
