"""The parts of `rankmeter.torch.watch`: they find a model's tensors, and the core reads them."""
