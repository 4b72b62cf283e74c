import re

from IPython.core.formatters import DisplayFormatter

from tests.machines import cards, gpu, report


def test_a_notebook_shows_the_report_and_keeps_its_own_style():
    result = report(cards(gpu(name="<img src=x>", capability="6.1")))
    shown, _ = DisplayFormatter().format(result)
    page = shown["text/html"]
    assert shown["text/plain"] == str(result)
    assert "torch==2.14.1+cu126" in page and "restart the kernel" in page
    assert "<img" not in page and "<html" not in page
    selectors = re.findall(r"([^{}]+)\{", re.search(r"(?s)<style>(.*)</style>", page)[1])
    assert {selector.split()[0] for group in selectors for selector in group.split(",")} == {".envdoctor"}
