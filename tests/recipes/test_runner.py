"""The parts that every recipe gets from the runner: its split, its schedule and its messages."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import keras_attn_recipes
from keras_attn_recipes import som
from keras_attn_recipes._runner import flags, schedule
from keras_attn_recipes._runner.splits import FIRST_SPLITS, split_rows

import pytest

from helpers import close

pytestmark = pytest.mark.once
STORED = Path(__file__).parents[1] / "promises" / "stored"


def test_equal_keys_stay_on_one_side_of_the_split():
    keys = [number % 10 for number in range(40)]
    rest, held = split_rows(keys, 3, 20, seed=1)
    assert len(rest) == 20 and len(held) == 12
    assert not {keys[row] for row in rest} & {keys[row] for row in held}
    assert split_rows(keys, 3, 20, seed=2)[1].tolist() != held.tolist()


@pytest.mark.parametrize(
    "name, expected",
    [
        ("translate", [[8, 4, 12, 15, 10], [7, 18]]),
        ("glimpse", [[18, 8, 3, 13, 15], [16, 12]]),
        ("caption", [[3, 8, 13, 15, 18], [12, 16]]),
        ("som", [[2, 6, 10, 15, 17], [9, 13]]),
        ("text-to-image", [[4, 10, 11, 15, 17], [9, 13]]),
    ],
)
def test_a_run_of_format_1_keeps_its_split(name, expected):
    """The expected rows are those that version 0.1.0 drew."""
    rest, held = FIRST_SPLITS[name](range(20), 2, 5, seed=3)
    assert [rest.tolist(), held.tolist()] == expected


def test_a_resumed_folder_keeps_its_format(keras_attn):
    shutil.copytree(STORED / "files", ".", dirs_exist_ok=True)
    shutil.copytree(STORED / "som" / "stopped", "old")
    command = (STORED / "som" / "command.txt").read_text()
    assert keras_attn(f"{command} --out old --resume").status == 0
    assert keras_attn(f"{command} --out new").status == 0
    formats = [json.loads(Path(x, "settings.json").read_text())["format"] for x in ("old", "new")]
    assert formats == [1, 2]


def test_the_schedule_warms_up_holds_and_decays():
    rate = schedule(2.0, 1000, warmup=0.1, decay=0.5, most_warmup=20)
    close([rate(step) for step in (0, 19, 499, 999, 1000)], [0.1, 2, 2, 2 / 501, 0])


@pytest.mark.parametrize(
    "message, expected",
    [
        ("Give `header=False`.", "Give --header no."),
        ('Settle it with `decimal=","`.', "Settle it with --decimal comma."),
        ("`batch_size` must be positive.", "--batch-size must be positive."),
        ("Give another `folder`.", "Give another --out."),
        ("`compile` takes no `alpha`.", "`compile` takes no `alpha`."),
    ],
)
def test_an_argument_in_a_message_becomes_the_recipes_flag(message, expected):
    assert flags.name_flags(message, som.Options()) == expected


@pytest.mark.parametrize(
    "typed, read",
    [
        ("--drop a --out x --drop b c --mirror", "--drop a b c --out x --mirror"),
        ("--where=a=1 --seed 1 --where=b=2 --seed 2", "--where a=1 b=2 --seed 1 --seed 2"),
    ],
)
def test_a_repeated_list_of_columns_is_joined(typed, read):
    assert flags.join_repeats(typed.split()) == read.split()


@pytest.mark.parametrize("nvidia_smi", [None, "/usr/bin/nvidia-smi"])
def test_threads_share_one_arena_only_without_a_gpu(nvidia_smi, monkeypatch):
    libc, arena_max = Mock(), -8
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr("ctypes.CDLL", lambda name: libc)
    monkeypatch.setattr("shutil.which", lambda name: nvidia_smi)
    keras_attn_recipes._keep_freed_memory()
    settings = dict(call.args for call in libc.mallopt.call_args_list)
    assert settings and settings.get(arena_max) == (None if nvidia_smi else 1)
