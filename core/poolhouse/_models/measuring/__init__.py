"""How far one runtime's answer to a layer is from another's. `audit` and `diff` both rest on this."""
