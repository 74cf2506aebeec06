"""The shortcuts of forked commands still match the product."""

from importlib import import_module

from tests.support.shortcuts import PAUSES


def test_every_shortened_pause_exists():
    for module, pauses in PAUSES.items():
        assert pauses.keys() <= vars(import_module(module)).keys(), module
