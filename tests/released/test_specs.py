"""The specs of release 0.1.0 give the instances that they gave. With more targets, they may give more."""

import json

import pytest

from ckgen import SpecError
from ckgen.spec.catalogue import _specs_in, expand_spec, load_catalogue
from tests.released.surface import OWN_SPECS
from tests.released.test_interface import RELEASED
from tests.released.test_names import RELEASED as SHIPPED_NAMES


def names_from(path):
    return {each.name for each in load_catalogue([path]).instances}


def test_the_specs_that_were_shipped_give_every_name():
    assert {"_".join(words) for words in SHIPPED_NAMES} - names_from(OWN_SPECS.with_name("shipped-0.1.0.yaml")) == set()


def test_a_users_specs_give_every_name():
    assert RELEASED["own specs"].keys() - names_from(OWN_SPECS) == set()


def test_a_pinned_spec_of_a_manifest_or_a_database_gives_its_one_instance():
    for name, spec in RELEASED["own specs"].items():
        assert [each.name for each in expand_spec(json.loads(spec)).instances] == [name]


def of_size(combinations, target):
    rows = ", ".join(map(str, range(1, combinations // 2 + 1)))
    return f"op: gemm\ndtype: f16\nlayout: RCR\ntile: {{m: [{rows}], n: [32, 64], k: 32}}\n{target}\n"


# The release allowed 10,000 combinations in a document and 20,000 in a file, and had six targets.
@pytest.mark.parametrize(
    ("target", "most"),
    [
        ("", 1666),
        ("target: [cdna2, cdna3, cdna4, rdna3, rdna4, hopper]", 1666),
        ("target: [gfx90a, gfx942, gfx950, gfx1100, gfx1201, sm90a]", 1666),
        ("target: [rdna3, rdna4]", 5000),
    ],
)
def test_a_file_that_was_at_the_limits_is_still_within_them(tmp_path, target, most):
    (path := tmp_path / "large.yaml").write_text("---\n".join([of_size(most, target)] * 2))
    assert sum(spec.size for spec in _specs_in(path)) > 19_990
    path.write_text(of_size(most + 2, target))
    with pytest.raises(SpecError, match="the most is 10,000"):
        load_catalogue([path])
