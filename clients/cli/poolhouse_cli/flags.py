"""The library's parameters as flags."""

import argparse
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, NoReturn

from poolhouse import PoolError
from poolhouse._internal import Downsampling, Gradient, Operation, Pooling, Unpooling, from_text, imaging, refusal

_LISTS = "A list is 3,3 and pairs are 0:1,0:1."
_HEADINGS = {
    Pooling: ("the layer", _LISTS),
    Gradient: ("the layer", _LISTS),
    Unpooling: ("the layer that gave the indices", _LISTS),
    Downsampling: (
        "the blocks",
        "Factors and sizes are 1,2,2, or by name, as y=2,x=2. nodata defaults to what IN says; none turns that off. "
        "Labels default to mode.",
    ),
}


def path(text: str, parameter: str = "it", may_be_remote: bool = False) -> Any:
    """Read an argument that names a file. argparse would put its own words in the place of a PoolError's."""
    try:
        return imaging.location(text, parameter, may_be_remote)
    except PoolError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Parser(argparse.ArgumentParser):
    reads_flags_first = False
    """A command needs this if a file in the middle may be left out: argparse would decide that at the first flag."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if not self.reads_flags_first:
            return super().parse_known_args(args, namespace)
        self.reads_flags_first = False  # some versions of argparse call this method again
        return self.parse_known_intermixed_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        raise PoolError("arguments", f"{message} (see `{self.prog} --help`)")


def add_command(commands: Any, name: str, summary: str, run: Callable[[argparse.Namespace], int | None]) -> Parser:
    """Add a command and return its parser. `run` returns the exit status, or None for 0."""
    parser: Parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser


def add_parameters(parser: argparse.ArgumentParser, kind: type[Operation] = Pooling, without: str = "") -> None:
    group = parser.add_argument_group(*_HEADINGS[kind])
    for name in kind.optional_names:
        about = f"the {name} of the cells: an array or an image that broadcasts against IN"
        group.add_argument(flag(name), type=path, metavar="FILE", help=about)
    for name, field in kind.vocabulary.model_fields.items():
        if name == without:
            continue
        is_switch = kind.vocabulary.value_schemas()[name].get("type") == "boolean"
        options: Any = {"nargs": "?", "const": "true", "metavar": "BOOL"} if is_switch else {"metavar": "VALUE"}
        group.add_argument(flag(name), help=field.description, **options)


def add_output_shape(parser: argparse.ArgumentParser, needed: str) -> None:
    """Add the one parameter that unpool has beyond those of a layer. It goes with the flag `needed`."""
    about = Unpooling.vocabulary.model_fields["output_shape"].description
    parser.add_argument("--output-shape", metavar="VALUE", help=f"With {needed}. {about}")


def values(args: argparse.Namespace, names: Iterable[str] = Pooling.vocabulary.model_fields) -> dict[str, Any]:
    return from_text((name, text) for name in names if (text := getattr(args, name)) is not None)


def names(args: argparse.Namespace, name: str, allowed: Collection[str] = ()) -> list[str]:
    """Return what a flag lists. It may be repeated, and have several names with commas between them."""
    given = [one.strip().lower() for text in getattr(args, name) or () for one in text.split(",")]
    if allowed and not set(given) <= set(allowed):
        raise refusal(name, f"among {', '.join(allowed)}", ",".join(given))
    return given


def refuse_layer(args: argparse.Namespace, source: str) -> None:
    """Refuse any flag that describes the layer, as `source` already does."""
    for name in [*values(args, ["dtype"]), *values(args)]:
        raise PoolError(name, f"{flag(name)} cannot go with {source}.")


def tidied(words: list[str]) -> list[str]:
    """Spell --data_format as --data-format, and join a value such as -1,1 to its flag."""
    tidy: list[str] = []
    for word in words:
        name, equals, value = word.partition("=")
        if word.startswith("--"):
            tidy.append(name.replace("_", "-") + equals + value)
        elif re.match(r"-([0-9.]|inf)", word, re.IGNORECASE) and tidy and tidy[-1].startswith("--"):
            tidy[-1] += f"={word}"
        else:
            tidy.append(word)
    return tidy
