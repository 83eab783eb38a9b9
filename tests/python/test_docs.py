"""The manual's examples run."""

import pytest
from manual import BLOCK, ROOT, run_page

# The integrations need their hosts, so their page is run with the tests against libraries.
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in path.read_text(encoding="utf-8") and path.name != "integrations.md"
]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_page(path, tmp_path):
    page = path.read_text(encoding="utf-8")
    assert len(BLOCK.findall(page)) == page.count("```python"), "a block is not fenced in the usual way"
    # The tests against libraries run the blocks that need JAX.
    page = BLOCK.sub(lambda block: "\n" * block[0].count("\n") if "jax" in block[2] else block[0], page)
    result = run_page(page, tmp_path)
    assert result.returncode == 0, result.stderr


def test_a_wrong_example_fails_at_its_line(tmp_path):
    page = "```python\nx = 1\n```\n```text\nx = 2\n```\n- item\n  ```python\n  assert x == 2\n  ```\n"
    result = run_page(page, tmp_path)
    assert result.returncode == 1
    assert "line 9" in result.stderr and "AssertionError" in result.stderr
