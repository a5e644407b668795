"""A pandas object keeps pandas' meaning, or the line is refused and the error shows the way out."""

import numpy as np
import pandas as pd
import pytest
from fuzz.programs import run_source
from oracle import assert_same, numeric_gradient

import compiler as C
from compiler.frontend.arrays.table_maths import AS_ARRAYS

W = np.array([0.5, -2.0])
ROWS = {"numbers": [7, 3, 9, 4], "words": list("pqrs"), "dates": pd.date_range("2020", periods=4)}


def table(rows="numbers", hole=np.nan):
    return pd.DataFrame({"a": [1.0, 2, hole, 8], "b": [3, 7, 5, -1]}, ROWS[rows])


def assert_equal(got, want):
    assert type(got) is type(want)
    if isinstance(want, pd.DataFrame):
        pd.testing.assert_frame_equal(got, want)
    elif isinstance(want, pd.Series):
        pd.testing.assert_series_equal(got, want)
    else:
        assert_same(got, want)


def define(text, **names):
    """`lambda t, w: text`, with source that the front end can read."""
    head = "import numpy as np, pandas as pd, scipy.special, scipy.stats\nfrom compiler import nn\n"
    namespace = run_source(f"{head}def f(t, w):\n    return {text}\ndef g(w):\n    return f(T, w)")
    namespace.update(names)
    return namespace


STAGED = """
t.a.std(); t.a.var(ddof=0); t.mean(); t.mean(axis=1); t.sum(); t.b.sum(); t.b.mean(); t.max()
t.a.median(); t.a.prod(); t.a.min(skipna=False); (t.b > 0).any(); (t.b > 0).mean(); np.mean(t)
np.std(t.a); np.sum(t.a * w[0]); np.var(t, axis=0); np.max(t.a); (t - t.mean()) / t.std()
t @ w; t.dot(w); w @ t.T; t.T @ t.b; t.b @ t; t.a @ t.b; t @ np.outer(w, w); np.dot(t, w)
t @ t.mean(); t * w; w[0] * t.a; t.a / t.b; 2 ** t.a; -t.a; abs(t.b); t.a > w[0]; np.exp(t * w)
np.maximum(t.a, w[0]); (t.a > 1) & ~(t.b > 4); t.b.astype(np.float32) * w[0]; t.a // 0.0
t.a.to_numpy() * w[0]; t.values @ w; t[["b", "a"]].values; np.asarray(t.b); t.shape; len(t)
t.a.fillna(0) * w[0]; t.a.cumsum(); t.a.clip(1.5, 3); np.clip(t.a, 0, 2); t.isna(); t.a.isna().sum()
t.iloc[1:, 0]; t.iloc[0, 1]; t.a.iloc[-1]; t[1:3]; t.iloc[:, ::-1]; t.mean()["b"]; t.mean().a
w[(t.b > 4) * 1]; np.arange(9)[t.b]; np.where(t.a > 1, t.b, w[0])
sum(t.b); max(v * w[0] for v in t.b); [name for name in t]; "a" in t; list(t.columns); t.b.tolist()
isinstance(t, pd.DataFrame); t.a.name; np.linalg.norm(t.b * w[0]); np.column_stack([t.a, t.b])
scipy.special.expit(t.a * w[0]); scipy.special.logsumexp(t.b * w[0]); np.median(t.a)
scipy.stats.norm.logpdf(t.b, w[0]); t.a * w[0] if w[1] > 0 else t.a * 2; t.a + [1, 2, 3, 4]
np.nanmean(t.a * w[0]); np.nanstd(t); t.b // 2; np.round(t.a * w[0], 1); t.a.round()
nn.relu(t @ w).std(); nn.softmax(t.b); nn.cross_entropy(t.fillna(0), (t.b > 4) * 1)
t.a.shift(1) - w[0]; (t * w).shift(-3); t.a.shift(9); t.a.diff().sum(); t.a.diff(0)
t.drop(columns="a").to_numpy(); t.drop(["b"], axis=1)
"""
FOR_NUMBERED_ROWS = """
t.b[3]; t.a[t.b > 0].sum(); t[t.b * w[0] > 2].mean(); t.a[t.a > 1] * w[0]; t.dropna() @ w
t.dropna(); (t.a * w[0]).dropna()
"""
ONLY_WHEN_CAPTURED = """
t.a.rolling(2).mean() * w[0]; t.b.shift(1) - w[0]; t.dropna(how="all") @ w; t.a + t.b.sort_values()
t.groupby("b").a.sum().sum() * w[0]; t.loc[:, "a"] * w[0]; t.corr() @ w; t.b // 0; t * 2
t.apply(lambda c: c.max() - c.min()) * w; np.argmax(t.a); t.b.diff().sum(); np.flip(t.b) * w[0]
pd.concat([t.a, t.b], axis=1) @ w; t.drop(7).to_numpy(); t.a.quantile(0.3); str(t.b)
"""


def cases(*texts):
    return [
        case.strip() for line in "\n".join(texts).split("\n") for case in line.split(";") if case
    ]


@pytest.mark.parametrize("text", cases(STAGED, FOR_NUMBERED_ROWS))
def test_an_argument_keeps_its_meaning(text):
    f = define(text)["f"]
    for rows in ["numbers", "words"][: 1 + (text not in FOR_NUMBERED_ROWS)]:
        module = C.capture(f, table(rows), W)
        for t in (table(rows), table(rows, hole=0.25)):
            assert_equal(C.evaluate(module, t, W), f(t, W))


@pytest.mark.parametrize("text", cases(ONLY_WHEN_CAPTURED))
def test_a_captured_table_runs_as_real_pandas(text):
    names = define(text, T=table())
    native = C.jit(names["g"])
    assert_equal(native(W), names["g"](W))
    names["T"].iloc[0, 0] = 5.0
    assert_equal(native(W), names["g"](W))
    with pytest.raises(C.CompilerError, match=r"to_numpy\(\)"):
        C.jit(names["f"])(table(), W)


def mean_square(w, x, y):
    residual = x @ w - y
    residual *= 2
    return (residual**2).mean()


def test_batches_share_one_build_and_are_checked_for_alignment():
    data, native = table(hole=4.0), C.value_and_grad(mean_square)
    for rows in ([0, 1], [3, 2], [1, 3]):
        args = W, data.iloc[rows], data.a.iloc[rows]
        want = mean_square(*args), *numeric_gradient(mean_square, args, (0,))
        assert_same(native(*args), want, tol=1e-7)
    assert len(native.builds) == 1
    with pytest.raises(C.CompilerError, match=r"(?s)labels.*x @ w - y.*to_numpy\(\)"):
        native(W, data.iloc[[0, 1]], data.a.iloc[[1, 0]])


def test_new_contents_of_a_captured_table_cost_no_compile():
    data = table(hole=4.0).assign(kind=list("wxyz"))
    f = lambda w: (data[["a", "b"]] @ w).sum() + data.a.mean() + data["b"].values[0]
    native = C.jit(f)
    for new in (1.0, 2.0):
        data["a"] = new
        assert_same(native(W), f(W))
    assert len(native.builds) == 1


def test_a_table_with_text_is_never_stale():
    data = table(hole=4.0).assign(kind=list("xxyy"))
    f = lambda t, w: (t[t.kind == "x"].a * w[0]).sum() + t.groupby("kind").b.max()["y"]
    native = C.jit(f)
    assert_same(native(data, W), f(data, W))
    data.loc[3, "kind"] = "y"
    assert_same(native(data, W), f(data, W))


@pytest.mark.parametrize("rows", ROWS)
def test_the_gradient_of_a_series(rows):
    s, f = table(rows, 4.0).a, lambda s: s.std()
    want = ((s - s.mean()) / s.std() / 3).to_numpy()
    assert_same(np.asarray(C.grad(f)(s)), want)
    assert C.check_gradient(f, s).ok
    assert_equal(C.jit(lambda s: s * 2)(s), s * 2)
    module = C.capture(f, s)
    assert C.parse(str(module), module.constants) == module


def test_reversed_goes_by_labels():
    f = lambda s: list(reversed(s))
    for labels in ([0, 1, 2], [2, 0, 1]):
        s = pd.Series([10.0, 20, 30], labels)
        assert_same(C.jit(f)(s), f(s))


def test_an_annotation_does_not_take_the_labels_away():
    def f(s: C.f64["n"]):
        return s.std()

    native = C.jit(f)
    assert (native(np.array([10.0, 30])), native(pd.Series([10.0, 20, 30]))) == (10, 10)


def test_a_module_refuses_other_labels():
    module = C.capture(lambda t: t["a"].sum(), table())
    with pytest.raises(C.CompilerError, match="other labels"):
        C.build(module)(table()[["b", "a"]])


def sets_a_column(t):
    t = t.copy()
    t["a"] = 0.0
    return t.sum()


def sets_an_entry(t):
    t = t.copy()
    t.loc[7, "a"] = 0.0
    return t.sum()


def drops_in_place(t):
    t = t.copy()
    t.dropna(inplace=True)
    return t.sum()


def pops(t):
    t = t.copy()
    return t.pop("a"), t.sum()


def adds_to_an_array(t):
    total = np.zeros(4)
    total += t.a
    return total.mean()


@pytest.mark.parametrize(
    "fn", [sets_a_column, sets_an_entry, drops_in_place, pops, adds_to_an_array]
)
def test_a_change_is_never_lost(fn):
    data = table()
    with pytest.raises(C.CompilerError):
        C.jit(lambda: fn(data))()
    assert_equal(data, table())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(AS_ARRAYS))
def test_these_functions_read_a_series_as_its_array(name):
    s, function, tried = pd.Series([2, 0, 1], [5, 1, 3]), getattr(np, name), 0
    forms = "s; s, s; s, s, s; [s, s],; s, 1; s, s, 1; s, s, 0; s, 3; 'i,i', s, s; s / 2, 0.5"
    for x in (s, s.where(s > 0), s.to_frame() @ np.ones((1, 3))):
        for form in forms.split(";"):
            try:
                want = function(*eval(f"({form.strip(',')},)", {"s": x.to_numpy()}))
                got, tried = function(*eval(f"({form.strip(',')},)", {"s": x})), tried + 1
            except Exception:
                continue
            assert type(got) is type(want)
            if name != "empty_like":
                np.testing.assert_equal(got, want)
    assert tried
