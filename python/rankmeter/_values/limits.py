"""What the extension cannot read."""

# Beyond these the leading dimensions are joined. The others stay, since weights broadcast by them.
MAX_DIMS = 8

# The memory of these holds padding or masked elements too, and `to_local` repeats a replica.
_UNWRAPPING = {
    "NestedTensor": "pass torch.cat([part.flatten() for part in tensor.unbind()])",
    "MaskedTensor": "pass tensor.get_data(), weight=tensor.get_mask(); where no weight is taken, "
    "pass only the unmasked elements",
    **dict.fromkeys(
        ("FakeTensor", "FunctionalTensor"),  # torch 2.4 exports with the second.
        "it has no values, so an exported program cannot write to a logger",
    ),
    "DTensor": "in place of a list of them, pass torch.stack(tensors)",
}


class UnreadableError(Exception):
    """A value cannot be read correctly."""

    def __init__(self, what: str, remedy: str) -> None:
        super().__init__(f"cannot read {what}; {remedy}")


def how_to_unwrap(type_name: str) -> str:
    """The remedy for a type of tensor that only stands for its elements."""
    return _UNWRAPPING.get(
        type_name, "convert it to a plain tensor, as by dequantize(); its raw data may differ"
    )
