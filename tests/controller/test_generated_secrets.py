import base64

from llm_operator.controller.generated_secrets import NAMES, completed


def test_missing_values_are_made_at_random_and_all_others_stay():
    first, second = completed({}), completed({NAMES[0]: "", "other": "a2VwdA=="})
    values = [base64.b64decode(each[name]) for each in (first, second) for name in NAMES]
    assert len(set(values)) == len(values)
    assert {len(bytes.fromhex(value.decode())) for value in values} == {32}
    assert (completed(first), second["other"]) == (first, "a2VwdA==")
