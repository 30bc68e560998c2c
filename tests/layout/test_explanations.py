import pytest

import cutlass_nb as cn


@pytest.mark.reference("cute", op=...)
def test_the_steps_end_in_cutes_result(case):
    explanation = cn.layout.explain(case["op"], *case["inputs"])
    assert str(explanation).endswith(f"Result: {case['result'].replace('_', '')}")
    assert explanation.steps


@pytest.mark.parametrize(
    ("call", "sentence"),
    [
        ("composition((6,2):(8,2), (4,3):(3,1))", "B's mode 4:3 picks 4 elements of A, 3 apart."),
        ("complement((2,2):(1,6), 24)", "so 3:2 fills the gap"),
        ("zipped_divide((8,8):(8,1), (2,4))", "For mode 1, A = 8:1 and B = 4:1."),
        ("logical_divide(6:1, 4:1)", "The last tile overhangs"),
        ("logical_product((2,2):(4,1), 6:1)", "The complement of A, (2,3):(2,8),"),
        ("right_inverse((4,8):(8,1))", "R gets the mode 8:4"),
        ("left_inverse(4:2)", "L starts with 2:0"),
        ("coalesce(Sw<1,0,1> o 0 o (2,2):(1,2))", "Sw<1,0,1> goes back on top"),
    ],
)
def test_a_pasted_call_is_explained(call, sentence):
    assert sentence in str(cn.layout.explain(call))


def test_only_the_algebra_is_explained():
    with pytest.raises(cn.Error, match="no call of the algebra"):
        cn.layout.explain("(4,8):(1,4)")
