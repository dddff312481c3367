"""How a layer is written in TOSA."""

from ..writing import Target

TARGETS = {"": Target(lambda pool: False, lambda actions, dtype: ([], ""), lacks="a writer")}
