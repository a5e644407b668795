"""A walk as the page sees it, for tests that need no browser."""

import base64

import numpy as np

from explorer.model.session import open_session
from explorer.views import adjoints


class Walk:
    """Each move has its card, with the card's texts and numbers filled in."""

    def __init__(self, fn, *args, mode="reverse", along=0, pin=(), session=None):
        self.session = session or open_session(fn, args)
        params = self.session, mode, along, pin
        self.data = data = adjoints.walk(*params)
        self.rows, self.slots, self.moves = data["rows"], data["slots"], data["moves"]
        for first in range(0, len(self.moves), data["page"]):
            page = adjoints.page(*params, first // data["page"])
            for move, card in zip(self.moves[first:], page["cards"]):
                move.update(card, **{key: page["texts"][card[key]] for key in ("loops", "source")})
                move["formula"] = card["formula"] and card["formula"]["text"]
                move["tiles"] = {name: numbers(page, n) for name, n, _ in card["tiles"]}

    def of_kind(self, *kinds):
        return [move for move in self.moves if move["kind"] in kinds]

    def top(self):
        return [row for row in self.rows if row["parent"] is None]

    def formulas(self, code):
        """Those of the first row that reads so."""
        row = next(row for row in self.rows if row["code"] == code)
        return [formula["text"] for formula in row["formulas"]]

    def history(self, name, which=0):
        """Each value that the derivative of one of the values with that name takes."""
        slot = [i for i, slot in enumerate(self.slots) if slot["name"] == name][which]
        sets = (pair for move in self.moves for pair in move["sets"])
        return [numbers(self.data, total) for index, total in sets if index == slot]


def numbers(answer, index):
    summary = {} if index is None else answer["shelf"][index]
    return summary.get("value", summary.get("entries", summary))


def levels(summary):
    return np.frombuffer(base64.b64decode(summary["levels"]), np.int8).reshape(summary["grid"])
