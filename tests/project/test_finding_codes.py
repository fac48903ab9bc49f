"""The list of findings follows the code. `tests/support/finding_codes.py` sees that each is tested."""

import pytest

from scripts import write_findings


def test_the_page_is_up_to_date():
    assert write_findings.PAGE.read_text("utf-8") == write_findings.page(), "run scripts/write_findings.py"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("  rounding:", "  # rounding:", "lacks the meaning of rounding"),
        ("  rounding:", "  unheard-of: Nothing\n  rounding:", "unheard-of"),
        (
            "  no-rocm:\n    meaning: No ROCm was found\n    cure:",
            "  no-rocm:",
            "no-rocm depends on the host",
        ),
    ],
)
def test_a_finding_without_its_meaning_or_cure_is_named(tmp_path, monkeypatch, old, new, complaint):
    (tmp_path / "findings.yaml").write_text(
        write_findings.MEANINGS.read_text("utf-8").replace(old, new), "utf-8"
    )
    monkeypatch.setattr(write_findings, "MEANINGS", tmp_path / "findings.yaml")
    with pytest.raises(SystemExit, match=complaint):
        write_findings.page()
