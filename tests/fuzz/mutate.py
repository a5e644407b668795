"""Damage a module's text as a careless edit would. `parse` must give a module or a clear error."""

import random
import re
import warnings

from fuzz.compare import check_text
from fuzz.faults import during

import compiler as C
from compiler.passes import Gradient

ODD_TOKENS = [
    "-1",
    "0",
    "10**30",
    "1e999",
    "None",
    '"n"',
    "()",
    "[]",
    "é",
    "\t",
    "\0",
    "*",
    "...",
    ":",
]


def mutate(text, pick):
    lines, tokens = text.splitlines(keepends=True), re.findall(r"\w+|\s+|.", text)
    words = [i for i, each in enumerate(tokens) if not each.isspace()]
    line, other = (pick.randrange(len(lines)) for _ in "ab")
    word = pick.choice(words)
    alike = [tokens[i] for i in words if tokens[i].isidentifier() == tokens[word].isidentifier()]
    match pick.randrange(9):
        case 0:
            return "".join(lines[:line] + lines[line + 1 :])
        case 1:
            return "".join([*lines[:line], lines[other], *lines[line:]])
        case 2:
            lines[line], lines[other] = lines[other], lines[line]
            return "".join(lines)
        case 3:
            return text[: pick.randrange(len(text))]
        case 4:
            tokens[word] = pick.choice(["", *ODD_TOKENS])
        case _:
            tokens[word] = pick.choice(alike)
    return "".join(tokens)


def check_mutations(program, count=10):
    """Returns how many of the damaged texts still parsed."""
    pick, parsed = random.Random(program.source), 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        function = program.namespace["loss" if program.differentiate else "program"]
        with during("capture"):
            module = C.capture(function, *program.types())
            if program.differentiate and program.float_positions():
                module = Gradient(program.float_positions())(module)
        for _ in range(count):
            with during("parsing damaged text"):
                try:
                    damaged = C.parse(mutate(str(module), pick), module.constants)
                except C.CompilerError as error:
                    assert str(error).strip(), "the error has no message"
                    continue
            check_text("damage", damaged)
            parsed += 1
    return parsed
