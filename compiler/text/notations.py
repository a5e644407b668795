"""Three ways to write mathematics down: LaTeX, MathML, and one line of Unicode.

Each method gives a piece that the others take. Only `word`, `code`, `number` and `sign` take plain
text, and each of them escapes it.
"""

from __future__ import annotations

import html
import re
import unicodedata

SPACE = "\u2009"  # between the factors of a product


class Unicode:
    stacks = False  # whether a fraction has two storeys, and so needs no brackets

    def word(self, text: str, upright: bool = False) -> str:
        return text

    def code(self, text: str) -> str:
        return text

    def number(self, text: str) -> str:
        return text

    def sign(self, text: str, is_infix: bool = True) -> str:
        if text in (",", SPACE):
            return ", " if text == "," else " "
        return f" {text} " if is_infix else text

    def row(self, *parts: str) -> str:
        return "".join(parts)

    def brackets(self, inner: str, pair: str = "()") -> str:
        return pair[0] + inner + pair[1]

    def accent(self, word: str, mark: str) -> str:
        """`mark` is "bar" or "dot"."""
        if mark == "dot":
            return f"{word[0]}\u0307{word[1:]}"
        return "".join(c + ("\u0304" if len(word) == 1 else "\u0305") for c in word)

    def fraction(self, above: str, below: str) -> str:
        return f"{above} / {below}"

    def root(self, inner: str) -> str:
        return f"√{inner}" if inner.isalnum() else f"√({inner})"

    def raised(self, base: str, exponent: str) -> str:
        if re.fullmatch("[−0-9⊤]+", exponent):
            return base + exponent.translate(str.maketrans("−0123456789⊤", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹ᵀ"))
        return f"{base}^{exponent}" if re.fullmatch(r"[\w.]+", exponent) else f"{base}^({exponent})"

    def lowered(self, base: str, index: str) -> str:
        if index.isascii() and index.isdigit():
            return base + index.translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
        return f"{base}_{index}" if len(index) > 1 and index.isalnum() else f"{base}[{index}]"


class MathML(Unicode):
    stacks = True

    @staticmethod
    def _tag(name: str, text: str, attributes: str = "") -> str:
        text = "".join(c if c.isprintable() or c in "\xa0" + SPACE else " " for c in text)
        return f"<{name}{attributes}>{html.escape(text)}</{name}>"

    def word(self, text: str, upright: bool = False) -> str:
        # A browser slants single letters by itself, and leaves longer words upright.
        if len(text) == 1:
            return self._tag("mi", text, ' mathvariant="normal"' * upright)
        return self._tag("mi", text, ' style="font-style:italic"' * (not upright))

    def code(self, text: str) -> str:
        return self._tag("mtext", text.replace(" ", "\xa0"))

    def number(self, text: str) -> str:
        return self._tag("mn", text)

    def sign(self, text: str, is_infix: bool = True) -> str:
        if text == SPACE:
            return '<mspace width="0.28em"></mspace>'
        return self._tag("mo", text, "" if is_infix else ' lspace="0" rspace="0" largeop="false"')

    def row(self, *parts: str) -> str:
        return parts[0] if len(parts) == 1 else f"<mrow>{''.join(parts)}</mrow>"

    def brackets(self, inner: str, pair: str = "()") -> str:
        fixed = ' stretchy="false"' * ("<mfrac>" not in inner)
        left, right = (self._tag("mo", c, f' lspace="0" rspace="0"{fixed}') for c in pair)
        return self.row(left, inner, right)

    def accent(self, word: str, mark: str) -> str:
        if mark == "dot":
            return f'<mover accent="true">{word}<mo>˙</mo></mover>'
        # A border spans a word in any font. Only a font for mathematics can stretch an accent.
        return f'<mrow style="border-top:0.06em solid;padding-top:0.14em">{word}</mrow>'

    def fraction(self, above: str, below: str) -> str:
        return f"<mfrac>{above}{below}</mfrac>"

    def root(self, inner: str) -> str:
        return f"<msqrt>{inner}</msqrt>"

    def raised(self, base: str, exponent: str) -> str:
        return f"<msup>{base}{exponent}</msup>"

    def lowered(self, base: str, index: str) -> str:
        # Without a font for mathematics, a browser leaves a subscript on the baseline.
        return f'<msub>{base}<mrow style="position:relative;top:0.18em">{index}</mrow></msub>'


_SIGNS = "odot cdot times le ge ne land lor lnot sum infty partial top dots backslash sim wedge"
_COMMANDS = {c: f"\\{name}" for c, name in zip("⊙·×≤≥≠∧∨¬∑∞∂⊤…\\~^", _SIGNS.split(), strict=True)}
_COMMANDS |= {"−": "-", SPACE: r"\,", " ": "\\ ", "'": r"\text{'}"}


def _escaped(text: str) -> str:
    def letter(c: str) -> str:
        if greek := re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)(\w+)", unicodedata.name(c, "")):
            return f"\\{greek[1].lower().replace('lamda', 'lambda')} "
        if c in _COMMANDS:
            return _COMMANDS[c] + " " * _COMMANDS[c][-1].isalpha()
        return f"\\{c}" if c in "_{}#$%&" else c if c.isprintable() else "\\ "

    return "".join(map(letter, text))


class LaTeX(Unicode):
    stacks = True

    def word(self, text: str, upright: bool = False) -> str:
        if len(text) == 1 and not upright:
            return _escaped(text)
        return f"\\{'mathrm' if upright else 'mathit'}{{{_escaped(text)}}}"

    def code(self, text: str) -> str:
        return self.word(text, upright=True)

    def number(self, text: str) -> str:
        return _escaped(text)

    def sign(self, text: str, is_infix: bool = True) -> str:
        if text in ("+=", "−="):
            return f" \\mathrel{{{{{_escaped(text[0])}}}{{=}}}} "
        return f" {_escaped(text).strip()} " if is_infix and text != "," else _escaped(text)

    def brackets(self, inner: str, pair: str = "()") -> str:
        if "\\frac" in inner or "\\sum" in inner:
            return f"\\left{pair[0]}{inner}\\right{pair[1]}"
        return pair[0] + inner + pair[1]

    def accent(self, word: str, mark: str) -> str:
        return f"\\{'overline' if mark == 'bar' and '{' in word else mark}{{{word}}}"

    def fraction(self, above: str, below: str) -> str:
        return f"\\frac{{{above}}}{{{below}}}"

    def root(self, inner: str) -> str:
        return f"\\sqrt{{{inner}}}"

    def raised(self, base: str, exponent: str) -> str:
        return f"{{{base}}}^{{{exponent}}}" if "^" in base else f"{base}^{{{exponent}}}"

    def lowered(self, base: str, index: str) -> str:
        return f"{{{base}}}_{{{index}}}" if "_" in base else f"{base}_{{{index}}}"
