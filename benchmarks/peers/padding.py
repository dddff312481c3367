"""A layer's padding, for the frameworks whose pooling knows only VALID and SAME."""


def valid_or_same(layer):
    """(cells to add first, or None; the operator's padding). The cells are zeros for an average."""
    counted = layer.op == "avg" and layer.counts_padding
    if not any(map(any, layer.reach)):
        return None, "VALID"
    if layer.reach == layer.same_pads and not counted:
        return None, "SAME"
    if layer.op == "max" or (counted and not layer.ceil_mode):
        return layer.reach, "VALID"
    raise NotImplementedError("neither VALID nor SAME gives these divisors")
