"""Ten times the rows cost ten times as much. These count what once made it more, since a clock is too noisy."""

import gc

import pytest

from ckgen import Error
from ckgen.importer.sources import Sources
from tests.importer.tables import table, universal


def read(path, text):
    path.write_text(text)
    (sources := Sources()).read(path)
    return sources


def test_the_collector_does_not_walk_a_table_while_it_is_parsed(tmp_path):
    before = sum(each["collections"] for each in gc.get_stats())
    assert len(read(tmp_path / "table.cpp", table(*[universal()] * 100)).rows) == 100
    assert sum(each["collections"] for each in gc.get_stats()) - before < 5
    with pytest.raises(Error):
        read(tmp_path / "table.cpp", "/*")
    assert gc.isenabled()


def test_rows_share_the_arguments_that_they_repeat(tmp_path):
    [first], [second] = read(tmp_path / "table.cpp", table(universal(), universal())).rows.values()
    assert first is not second and first.arguments == second.arguments  # terms compare by identity
