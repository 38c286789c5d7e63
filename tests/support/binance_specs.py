"""Checks an exchange with the stand-in against Binance's official OpenAPI file."""

import copy
from functools import cache

import yaml

from tests.support.alpaca_specs import check_exchange


@cache
def _spec(folder):
    """With two of its slips mended, which Binance's own answers would fail."""
    spec = yaml.load((folder / "binance-spot-api.yaml").read_bytes(), yaml.CSafeLoader)
    paths = spec["paths"] = copy.deepcopy({path: each for path, each in spec["paths"].items() if "/api/v3/" in path})

    def answer(path, method):
        return paths[f"/api/v3/{path}"][method]["responses"]["200"]["content"]["application/json"]["schema"]

    # It gives every filter the fields of PRICE_FILTER.
    answer("exchangeInfo", "get")["properties"]["symbols"]["items"]["properties"]["filters"]["items"]["required"] = []
    # A RESULT also fits the shorter ACK, so "exactly one of" can never hold. RESULT is what we ask for.
    answer("order", "post")["oneOf"] = answer("order", "post")["oneOf"][1:2]
    return spec


def check(folder, request, body):
    check_exchange(_spec(folder), request, body)
