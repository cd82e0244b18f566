"""How a logger reaches the other ranks: through torch.distributed or mpi4py."""
