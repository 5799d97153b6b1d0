import pickle
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.synthetic import random_domain, random_module_file
from evermask.errors import InvalidInput
from evermask_registry.backbone import SAM_VIT_B, Backbone
from evermask_registry.forms import FORMS
from evermask_registry.module_file import ModuleFile

SMALL = Backbone("small", 16, 8)
GOOD = random_module_file(SMALL, routing=random_domain(16, 0, 3))


def altered(tensors=(), **metadata):
    stated = {"format": "evermask-module", "format_version": "1", "backbone": "small", "form": "late"} | metadata
    weights = {name: array for name, array in (GOOD.weights | dict(tensors)).items() if array is not None}
    return safetensors.numpy.save(weights, {key: value for key, value in stated.items() if value})


@pytest.mark.parametrize("form", ["late", "paper"])
def test_a_module_holds_the_papers_61854_linear_values(form):
    shapes = FORMS[form].shapes(SAM_VIT_B)
    assert sum(np.prod(shape) for name, shape in shapes.items() if "norm" not in name) == 61_854


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.sampled_from(list(FORMS)),
    st.integers(1, 300),
    st.dictionaries(st.text(min_size=1, max_size=9), st.floats(allow_nan=False, allow_infinity=False), max_size=4),
)
def test_a_file_reads_back_as_written_and_has_one_checksum(form, examples, metrics):
    written = replace(random_module_file(SMALL, form, routing=random_domain(16, 0, examples)), metrics=metrics)
    read = ModuleFile.parse(written.to_bytes(), SMALL)
    np.testing.assert_equal(vars(read), vars(written))
    assert read.to_bytes() == written.to_bytes()


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "not safetensors"),
        (GOOD.to_bytes()[:-9], "truncated"),
        (pickle.dumps(GOOD.weights), "Pickles are never read"),
        (altered(format=None), "no format"),
        (altered(format_version="2"), "format_version '2'"),
        (altered(backbone="other"), "backbone 'other', but this server takes 'small'"),
        (altered(form="early"), "form 'early'"),
        (altered(form="released"), "needs the tensors LN1.10.bias"),
        (altered(metrics='{"iou": NaN}'), "metrics"),
        (altered(metrics="[1]"), "metrics"),
        (altered(metrics="{" + ",".join(f'"{n}":1' for n in range(450)) + "}"), "under 4 KB"),
        (altered({"U.bias": None}), "needs the tensors U.bias"),
        (altered({"W.bias": np.ones(1, "f4")}), "W.bias are no part"),
        (altered({"A.weight": np.ones((16, 10), "f4")}), r"A.weight has the shape \[16, 10\]. It must be \[10, 16\]"),
        (altered({"A.bias": np.ones(10, "i4")}), "A.bias is I32"),
        (altered({"A.bias": np.full(10, np.nan, "f4")}), "A.bias is not finite"),
        (altered({"A.bias": np.full(10, np.inf, "f2")}), "A.bias is not finite"),
        (altered({"A.bias": np.full(10, 1e30, "f4")}), "A.bias has values beyond"),
        (altered({"routing": np.ones((301, 16), "f4")}), "routing has the shape"),
        (altered({"routing": np.ones(16, "f4")}), "routing has the shape"),
        (altered({"routing": np.zeros((2, 16), "f4")}), "row of zeros"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(file, cause):
    with pytest.raises(InvalidInput, match=cause):
        ModuleFile.parse(file, SMALL)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.integers(0, 4000), st.binary(min_size=1, max_size=3))
def test_a_damaged_file_is_refused_or_still_whole(place, noise):
    file = GOOD.to_bytes()
    try:
        read = ModuleFile.parse(file[:place] + noise + file[place + len(noise) :], SMALL)
    except InvalidInput:
        return
    assert {name: array.shape for name, array in read.weights.items()} == read.form.shapes(SMALL)
    assert all(np.isfinite(array).all() for array in read.weights.values())
