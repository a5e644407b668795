"""A module's text line by line, with the binding that each line shows."""

from __future__ import annotations

from typing import Any

from compiler.tooling.ir import CONTROL, Module, is_backward
from compiler.tooling.records import Lineage


def lines_of(module: Module, lineage: Lineage) -> list[dict[str, Any]]:
    listing = module.listing
    lines: list[dict[str, Any]] = [{"text": text} for text in listing.text.rstrip().split("\n")]
    together: dict[int, set[int]] = {}
    for name, function in module.functions.items():
        for binding in function.body.walk():  # Outer ones come first, so the innermost stays.
            if (name, binding.id) not in listing.lines:
                continue
            first, last = listing.lines[name, binding.id]
            subjects = lineage.own(binding) if binding.op in CONTROL else lineage.whole(binding)
            shown = {"subjects": sorted(subjects), "adjoint": is_backward(binding)}
            if not binding.blocks:  # In a kernel, several share one line.
                shown["subjects"] = sorted(together.setdefault(first, set()).union(subjects))
                together[first].update(subjects)
            for line in lines[first : last + 1]:
                line.update(shown, binding=binding.id)
    for comment, line in zip(lines, lines[1:]):  # A comment is about what follows it.
        if comment["text"].lstrip().startswith("#") and "binding" in line:
            comment.update(line, text=comment["text"])
    return lines
