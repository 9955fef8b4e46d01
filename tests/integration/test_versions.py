"""The versions that stand for code in keys are raised when its output changes."""

import json

import pytest

from tests.golden.outputs import stages
from tests.golden.record import RECORD, differences, renewed

RENEW = "run `python -m tests.golden.record`"


@pytest.mark.parametrize("stage", stages())
def test_the_output_is_the_one_recorded_for_this_version(stage, tmp_path):
    version, compute = stages()[stage]
    recorded = json.loads(RECORD.read_text()).get(stage, {})
    assert recorded.get("version") == version, f"{stage} is new: {RENEW}"
    output = compute(tmp_path)
    assert differences(recorded["output"], output) == [], f"Raise {stage}, and then {RENEW}"
    assert output.keys() == recorded["output"].keys(), RENEW


def test_the_record_is_renewed_only_with_a_raised_version():
    def entry(version, value):
        return {"stage": {"version": version, "output": {"metric": [value]}}}

    assert renewed(entry(1, 0.5), entry(1, 0.50001)) == entry(1, 0.5)
    assert renewed(entry(1, 0.5), entry(2, 0.6)) == entry(2, 0.6)
    with pytest.raises(SystemExit, match="stage is still 1, but these changed: metric"):
        renewed(entry(1, 0.5), entry(1, 0.6))
