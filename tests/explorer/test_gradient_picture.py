"""The formulas of the `Gradient` ladder, as the page gets them."""

import ast
import builtins
import re

import numpy as np
import programs
import pytest

import compiler as C
from explorer.graph.pictures import picture
from explorer.model.session import open_session

GROUPS = "core breadth structure mutation control models".split()
NAMESPACES = ("add", "subtract", "linalg")
PROGRAMS = {program.name: program for group in GROUPS for program in getattr(programs, group)}


def ladder(fn, *args, wrt=None):
    return picture(open_session(fn, args, wrt).program, 1)


def ladder_of(name):
    program = PROGRAMS[name]
    return ladder(program.fn, *program.inputs(), wrt=program.wrt)


def cells(drawn):
    return [row.get("opened") or row["cells"] for row in drawn["rows"]]


def adjoints(drawn):
    """By the text of each row."""
    return {x["head"]: [line["text"] for line in y["lines"]] for x, y in cells(drawn)}


def read_by(formula):
    """The names that it does not assign whole. Functions are not among them."""
    text = re.sub(r"^([\w\[\], ]+) \+= (?=back_through)", r"\1 = ", formula).replace("…", "...")
    nodes = list(ast.walk(ast.parse(text)))
    called = [x.func for x in nodes if isinstance(x, ast.Call)]
    numpy = [x.value for x in called if getattr(getattr(x, "value", 0), "id", "") in NAMESPACES]
    names = (x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load))
    return {x.id for x in names if x not in called + numpy} - {"inf", "s_", *dir(builtins)}


def undefined_names(drawn):
    """Those that the formulas read, and that no input, row, formula or legend defines."""
    lines = [line["text"] for pair in cells(drawn) for x in pair for line in x.get("lines", ())]
    formulas = [text for text in lines if "_adjoint" in text or " = " in text]
    heads, legend = [x["head"] for x, _ in cells(drawn)], " ".join(drawn["legend"])
    targets = [
        *re.findall(r"(\w+):", drawn["ends"][0]["head"]),
        *(x for text in heads for x in re.findall(r"\bfor (.*?) in ", text)),
        *(x for text in heads + formulas for x in re.findall(r"^(.*?) [-+*/]?= ", text)),
        *(x for text in formulas for x in re.findall(r"^\w+\.at\((\w+)", text)),
        *re.findall(r"(\w+) (?:is|=) ", legend.replace("_adjoint is the gradient", "")),
        *re.findall("cotangent", legend),
    ]
    defined = {x for text in targets for x in re.findall(r"\w+", re.sub(r"\[.*?\]", "", text))}
    if "_old is the earlier" in legend:
        defined |= {f"{name}_old" for name in defined}
    if "x_1, x_2" in legend:
        defined |= {f"{name}_{k}" for name in defined for k in range(1, 10)}
    return {name for formula in formulas for name in read_by(formula)} - defined


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_name_that_a_formula_reads_is_defined(name):
    assert not undefined_names(ladder_of(name))


def test_an_adjoint_that_is_loops_is_one_line():
    def windows(x):
        x = np.lib.stride_tricks.sliding_window_view(x, 2)
        return np.sum(x * x)

    first, _ = adjoints(ladder(windows, np.ones(4))).values()
    assert first == ["x_old_adjoint += back_through_this_line(x_adjoint)"]


def test_a_side_that_hands_an_adjoint_on_says_so():
    found = adjoints(ladder_of("conditional_expression"))
    assert sorted(found["x - y"]) == ["x_adjoint = 1", "y_adjoint = -1"]

    def choose(x, w):
        s = x * w
        if x > 0:
            y = x
        else:
            y = s + w
        return np.sin(y) * x

    found = adjoints(ladder(choose, 1.0, 2.0))
    assert found["if x > 0:"] == []
    assert found["x"] == ["x_adjoint += y_adjoint", "s_adjoint = 0", "w_adjoint = 0"]
    assert found["y = s + w"] == ["s_adjoint = y_adjoint", "w_adjoint = y_adjoint"]


def test_an_iteration_that_hands_an_adjoint_on_says_so():
    def relay(a, b):
        for _ in range(100):
            c = np.sin(a)
            a = b + 1
            b = c * 0.5
        return a * b

    assert adjoints(ladder(relay, 1.0, 2.0))["a = b + 1"] == ["b_adjoint = a_adjoint"]


def test_a_side_that_overwrites_a_value_clears_its_adjoint():
    def overwrite(x, y):
        if y > 0:
            x = y * 2
        return np.sin(x) * y

    found = adjoints(ladder(overwrite, 1.0, 2.0))
    assert found["x = y * 2"] == ["y_adjoint += 2 * x_adjoint", "x_adjoint = 0"]


def test_what_a_branch_gives_is_not_named_after_its_test_or_one_of_its_sides():
    drawn = ladder(lambda x, y: np.sin(x * y if x > 0 else y), 1.0, 2.0)
    assert adjoints(drawn)["x * y"] == ["x_adjoint = a_adjoint * y", "y_adjoint = a_adjoint * x"]
    assert "a is x * y if x > 0 else y." in drawn["legend"]
    assert "total = total + huber(x[i])" in adjoints(ladder_of("branch_in_helper_in_loop"))


def test_the_values_of_one_row_have_names_of_their_own():
    lines = [x for row in adjoints(ladder_of("transformer")).values() for x in row]
    assert "part_1_adjoint = transpose(q_adjoint, (1, 0, 2)).reshape(5, 4)" in lines
    assert any("[part_1_adjoint, part_2_adjoint, part_3_adjoint]" in x for x in lines)

    def swap(a, b):
        a, b = b * 2, a + b
        return a * np.sin(b)

    first, _ = adjoints(ladder(swap, 1.0, 2.0)).values()
    assert first == [
        "a_old_adjoint = b_adjoint",
        "b_old_adjoint = b_adjoint",
        "b_old_adjoint += 2 * a_adjoint",
    ]


def test_an_example_that_holds_nan_keeps_its_mask():
    program = open_session(
        lambda w, x: np.sum(np.where(x > 0, w * x, 0)), [1.0, np.ones(2)], "w"
    ).program

    def gradient(x):
        (formulas,) = adjoints(picture(program, 1, (1.0, x))).values()
        scope = {**vars(np), "w": 1.0, "x": x, "mask": x > 0}
        exec("\n".join(formulas), scope)
        return scope["w_adjoint"]

    assert gradient(np.array([2.0, -1.0])) == gradient(np.array([2.0, np.nan])) == 2


def test_a_lambda_goes_by_the_name_that_it_is_called_by():
    double = C.function(lambda a: 2 * a)

    def f(x):
        y = double(x)
        return np.sum(np.sin(y))

    found = adjoints(ladder(f, np.ones(2)))
    assert found["y = double(x)"] == ["x_adjoint = double_backward(tape, y_adjoint)"]


def test_a_lambda_has_that_name_in_the_module_too():
    double, layers = C.function(lambda a: 2 * a), [C.checkpoint(lambda a: a * a)]
    module = C.capture(lambda x: C.function(lambda a: -a)(layers[0](double(x))), np.ones(2))
    assert set(module.functions) == {"f", "double", "layers", "anonymous"}
    assert C.parse(str(module)) == module
    assert C.capture(double, 1.0).entry == "f"


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: np.sum(np.cumprod(2 * x) ** 2),
        lambda x: np.maximum.accumulate(x) * x,
        lambda x: np.polyval(x, np.sin(x[:3])) * 2,
    ],
)
def test_a_loop_of_the_librarys_is_one_call(fn):
    drawn = ladder(fn, np.arange(1.0, 41))
    lines = [line["text"] for _, cell in cells(drawn) for line in cell["lines"]]
    assert not undefined_names(drawn)
    assert "back_through_this_line" in str(drawn["legend"])
    assert sum("+= back_through_this_line(" in line for line in lines) == 1


def test_a_loop_of_the_librarys_starts_closed_and_names_what_it_carries():
    def growth(r):
        wealth = np.cumprod(1 + r)
        k = np.searchsorted(wealth, r)
        return np.sum(wealth * k)

    rows = picture(open_session(growth, (np.ones(6),), None).program, 0)["rows"]
    assert rows[0]["cells"][0]["type"] == "f64[6]"
    tops = [(row["open"], row["cells"][0].get("lines", [])) for row in rows if row["parent"] == -1]
    assert tops == [(False, [])] * 3
    assert [row["cells"][0]["head"] for row in rows[2:8]] == [
        "for i in range(6):",
        "(1 + r)[i]",
        "if i == 0:",
        "so_far = (1 + r)[i]",
        "so_far = so_far * (1 + r)[i]",
        "wealth[i] = so_far",
    ]


def test_what_a_loop_or_a_branch_gives_is_called_by_what_it_computes():
    def fn(x):
        return 2 * np.cumprod(x) + (x if x[0] else -x)

    head = cells(ladder(fn, np.ones(3)))[-1][0]["head"]
    assert head == "out = 2 * cumprod(x) + (x if x[0] != 0 else -x)"


def test_the_first_of_several_layers_goes_by_its_path_as_the_others_do():
    def layer(x, p):
        return np.tanh(x @ p["w"])

    def fn(layers, x):
        h = layer(x, layers[0])
        return np.sum(layer(h, layers[1]))

    drawn = ladder(fn, [{"w": np.eye(2)}, {"w": np.eye(2)}], np.ones((3, 2)), wrt="layers")
    lines = [line["text"] for row in drawn["rows"] for line in row["cells"][1]["lines"]]
    targets = {line.partition(" = ")[0] for line in lines if "layers_adjoint" in line}
    assert targets == {"layers_adjoint[0]['w']", "layers_adjoint[1]['w']"}


def test_zeros_before_an_unrolled_loop_leave_it_one_row():
    tops = [row["cells"][0] for row in ladder_of("lstm")["rows"] if row["parent"] == -1]
    assert [cell["tag"] for cell in tops] == ["", "×4", ""]
