"""The tables of tensor operations, against real torch."""

import inspect

import pytest
import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import nn

from benchmarks import random_programs
from tests.support import derive_saved
from torchlint.knowledge import tensor_api
from torchlint.knowledge.operations import INPLACE_POSITIONS, LAYER_CALLS, layer_operation

ROWS = derive_saved.read_table()


def results_of(names):
    """What the table's expression for each of these names gives, on operands that are not contiguous."""
    rows = [row for row in ROWS if row["name"] in names and row["variant"] != "example"]
    return {row["name"]: derive_saved.forward(row, (), strided=True)["result"] for row in rows}


def test_every_row_is_what_torch_does():
    assert [derive_saved.observe(row) for row in ROWS] == ROWS


def test_no_operation_has_two_rows():
    keys = [(row["name"], row["variant"]) for row in ROWS if row["variant"] != "example"]
    assert len(keys) == len(set(keys))


def test_a_plain_row_that_calls_a_function_has_a_method_too():
    plain = [row for row in ROWS if row["variant"] == "-" and row["expr"].startswith(("F.", "torch."))]
    assert [row["name"] for row in plain if not hasattr(torch.Tensor, row["name"])] == []


@pytest.mark.parametrize("layer", LAYER_CALLS)
def test_a_layer_calls_its_function(layer):
    function, position = LAYER_CALLS[layer]
    assert f"F.{function}(" in inspect.getsource(getattr(nn, layer).forward) or layer == "ReLU6"
    assert layer_operation(layer) is not None
    parameters = list(inspect.signature(getattr(nn, layer)).parameters)
    assert (parameters.index("inplace") if "inplace" in parameters else None) == position
    if position is not None:
        assert (
            list(inspect.signature(getattr(F, function)).parameters)[INPLACE_POSITIONS[function]] == "inplace"
        )


def test_every_listed_name_exists():
    groups = [names for group, names in vars(tensor_api).items() if group[0].isupper()]
    names = {name for names in groups for name in names} - {row["name"] for row in ROWS} - {"compare"}
    homes = (torch, torch.Tensor, F, nn, torch.autograd, torch.fft, torch.utils.checkpoint)
    keywords = tensor_api.ASKING_FOR_A_TUPLE
    assert [name for name in names - keywords if not any(hasattr(home, name) for home in homes)] == []


def test_some_keywords_ask_for_a_tuple():
    takers = {"return_indices": nn.MaxPool1d, "as_tuple": lambda **flag: lambda x: x.nonzero(**flag)}
    for keyword in tensor_api.ASKING_FOR_A_TUPLE:
        extra = {"kernel_size": 2} if keyword == "return_indices" else {}
        taker = takers.get(keyword, lambda **flag: lambda x: x.unique(**flag))
        assert isinstance(taker(**extra, **{keyword: True})(torch.ones(1, 4)), tuple)


def test_tensor_only_methods_are_not_on_modules_or_containers():
    others = (nn.Module, list, dict, str)
    assert [name for name in tensor_api.ONLY_ON_TENSORS if any(hasattr(kind, name) for kind in others)] == []


def test_result_types():
    results = results_of(tensor_api.RESULT_DTYPES)
    kinds = {torch.bool: "bool", torch.uint8: "byte"}
    found = {
        name: kinds.get(result.dtype, "float" if result.is_floating_point() else "int")
        for name, result in results.items()
    }
    assert len(found) > 15
    assert found == {name: tensor_api.RESULT_DTYPES[name] for name in found}


def test_packing_operations_give_contiguous_results():
    results = results_of(tensor_api.PACKING)
    assert {name for name, result in results.items() if result.is_contiguous()} == tensor_api.PACKING


def test_other_operations_with_an_in_place_twin_keep_the_strides():
    fresh = {row["name"] for row in ROWS if row["returns"] == "new"}
    twins = {name for name in fresh if hasattr(torch.Tensor, name + "_")}
    results = results_of(twins - tensor_api.RELAYING)
    assert len(results) > 40
    assert [name for name, result in results.items() if result.is_contiguous()] == []


def test_pairs_are_values_and_indices():
    for name in tensor_api.GIVING_A_PAIR | tensor_api.GIVING_A_PAIR_WITH_DIM:
        pair = getattr(torch.rand(2, 3), name)(1)
        assert pair.values is pair[0] and pair.indices is pair[1]


def test_some_underscored_methods_write_nothing():
    for name in tensor_api.NOT_WRITING:
        tensor = torch.rand(2)
        getattr(tensor, name)()
        assert tensor._version == 0


def test_a_product_saves_only_a_copy_of_a_reordered_operand():
    tokens = torch.rand(2, 3, 4, requires_grad=True).clone()
    out = nn.Linear(3, 1)(tokens.transpose(1, 2))
    tokens += 1
    out.sum().backward()
    assert "nn.Linear" in tensor_api.FOLDING and "transpose" in tensor_api.PERMUTING


@pytest.mark.long
def test_random_programs_are_judged_as_torch_judges_them():
    tally = random_programs.judge(count=400, seed=0)
    assert tally.false_alarms == []
    assert tally.recall >= random_programs.LEAST_RECALL, tally.misses
    assert all(tally.outcomes[outcome] >= 10 for outcome in ("runs", *random_programs.REASONS))
