import contextlib
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noisydyn as nd
from noisydyn.equations import codegen, trees


def rate(text, **values):
    return trees.evaluate(nd.System(f"x' = {text}").rates[0], values)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2*x^2", 18),
        ("-x**2", -9),
        ("2^x^2", 512),
        ("2^-1*x", 1.5),
        ("12/x/2 - 1 - 1", 0),
        ("max(1, x, 2) + min(x, .5e1) + abs(-x)", 9),
        ("log10(1000) + log2(8) + ln(1) + pow(x, 2) + cos(pi)", 14),
        ("2 × x − 1  # a comment", 5),
        ("(x +\n 1)", 4),
    ],
)
def test_arithmetic(text, value):
    assert rate(text, x=3.0) == pytest.approx(value)


def test_names_that_python_or_sympy_would_claim_are_ordinary():
    system = nd.System("dS/dt = lambda - beta*S*I/N\nI' = E*S - gamma*I + β*e*import")
    assert system.states == ("S", "I")
    assert system.parameters == ("lambda", "beta", "N", "E", "gamma", "β", "e", "import")


def test_named_expressions_and_initial_values_come_in_any_order():
    system = nd.System("S' = -f; I' = f; f = b*S*I/N; S(0) = N - I(0); N = 10; R0 = 2*b")
    assert system.constants == ("b", "I(0)")
    assert set(system.derived) == {"S(0)", "N", "R0"}
    assert system.initial_state({"I(0)": 1.0}).tolist() == [9, 1]


@pytest.mark.parametrize(
    "observe", [["a = x", "b = 2*y"], "a = x, b = 2*y", {"a": "x", "b": "2*y"}]
)
def test_observables_can_be_named(observe):
    system = nd.System("x' = y; y' = -x", observe=observe)
    assert system.observables == ("a", "b")
    assert system.measured == {0: 0}


def test_a_mistake_is_shown_with_its_position():
    with pytest.raises(nd.InputError) as caught:
        nd.System("x' = y\ny' = -k*x +* 2")
    assert str(caught.value).endswith("line 2, column 12:\n  y' = -k*x +* 2\n" + " " * 13 + "^")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "0 differential equations"),
        ("hello world", "not an equation"),
        ("x' = 2x", "operator is missing"),
        ("x' = (x", "closing bracket"),
        ("x' = x²", "no name"),
        ("x'' = -x", "second-order"),
        ("x' = foo(x)", "no function 'foo'"),
        ("x' = exp(x, 2)", "takes 1 argument"),
        ("x' = x.real", "Expected"),
        ("x' = [x for x in x]", "Expected"),
        ("x' = 1e999", "too large"),
        ("x' = 1; x' = 2", "has a meaning already"),
        ("t' = 1", "has a meaning already"),
        ("x' = a; a = b; b = a", "defined by itself"),
        ("x' = y(0)", "not the initial value"),
        ("x' = 1; x(0) = t", "initial value"),
        ("x' = step(x)", "set times"),
        ("x' = step(sin(t))", "set times"),
        ("x' = accumulate(x)", "belongs in an observable"),
        pytest.param("x' = " + "(" * 5000 + "x" + ")" * 5000, "nested", id="brackets"),
        pytest.param("x' = " + "-" * 5000 + "x", "nested", id="signs"),
        pytest.param("x' = " + "x+" * 30_000 + "x", "longer than", id="length"),
        pytest.param(
            "x' = a0;" + "".join(f"a{i} = a{i + 1}*a{i + 1};" for i in range(99)),
            "Written out",
            id="doubling",
        ),
        (3, "are text"),
    ],
)
def test_bad_text_is_refused(text, said):
    with pytest.raises(nd.InputError, match=said):
        nd.System(text)


def test_text_is_never_run(tmp_path):
    call = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    for options in ({"observe": call}, {"process_noise": {"x": call}}, {"inputs": [call]}):
        with pytest.raises(nd.InputError):
            nd.System("x' = -x", **options)
    with pytest.raises(nd.InputError):
        nd.System(f"x' = {call}")
    assert not list(tmp_path.iterdir())


def test_no_name_of_the_user_reaches_the_source():
    source = codegen.source(nd.System("secret' = -hidden*secret"), "rates", slopes=True)
    assert "secret" not in source
    assert "hidden" not in source


@pytest.mark.parametrize(
    "text",
    [
        "9^9^9^9",
        "^".join(["((x+x)/x)"] * 8),
        "(" * 12 + "(x+x)" + "^16)" * 12,
        "max(x, 1/(x-x))",
        "sqrt(-1)*x + log(0)",
        "+".join(f"k{i}*x" for i in range(300)),
    ],
    ids=range(6),
)
def test_awkward_expressions_give_valid_source(text):
    compile(codegen.source(nd.System(f"x' = {text}"), "rates", slopes=True), "source", "exec")


@settings(max_examples=300)
@given(st.text("xyk01.e+-*/^()',;= \n#", max_size=30))
def test_any_text_is_a_system_or_an_input_error(text):
    with contextlib.suppress(nd.InputError):
        assert "x" in nd.System("x' = " + text).states


@pytest.mark.parametrize("function", [*trees.UNARY, "2^", "k^", "x^k*", "max(k, x)*", "min(k, x)*"])
def test_generated_slopes_match_differences(function):
    system, scope = nd.System(f"x' = {function}(k*x^2)"), {"math": math}
    exec(codegen.source(system, "rates", slopes=True), scope)
    out = np.zeros(3)
    scope["kernel"](0.0, [0.7, 1.0, 0.0], [0.9, 0.0], out)

    def at(x, k):
        return trees.evaluate(system.rates[0], {"x": x, "k": k})

    by_x, by_k = (
        at(0.7 + 1e-6, 0.9) - at(0.7 - 1e-6, 0.9),
        at(0.7, 0.9 + 1e-6) - at(0.7, 0.9 - 1e-6),
    )
    assert out == pytest.approx([at(0.7, 0.9), by_x / 2e-6, by_k / 2e-6], rel=1e-7)


def test_deeply_nested_functions_are_differentiated_at_once():
    """SymPy's own would reason about this for minutes."""
    system = nd.System(f"x' = min(log({'tanh(' * 20}x{')' * 20}), x)")
    code, out = {"math": math}, np.zeros(2)
    exec(codegen.source(system, "rates", slopes=True), code)
    code["kernel"](0.0, [0.5, 1.0], [], out)
    below, at, above = (trees.evaluate(system.rates[0], {"x": 0.5 + h}) for h in (-1e-6, 0, 1e-6))
    assert out == pytest.approx([at, (above - below) / 2e-6], rel=1e-6)


def test_an_undefined_constant_inside_a_function_is_nan():
    system = nd.System("x' = max(0/0, x) - max(1, x) + sin(x + 0/0)")
    code, out = {"math": math}, np.zeros(2)
    exec(codegen.source(system, "rates", slopes=True), code)
    code["kernel"](0.0, [0.5, 1.0], [], out)
    assert np.isnan(out[0])


def test_a_system_survives_pickle_and_save(tmp_path):
    system = nd.System("x' = u - k*x", observe={"y": "2*x"}, process_noise={"x": 0.5}, inputs="u")
    system.save(tmp_path / "system.json")
    assert nd.load(tmp_path / "system.json") == system == pickle.loads(pickle.dumps(system))
