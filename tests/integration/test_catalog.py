"""What a server says of its models, read from pages like those of each provider."""

from contextlib import closing

import pytest

from engines.catalog import Catalog
from engines.transport import Transport


def listing(*entries):
    return {"/v1/models": {"data": list(entries)}}


@pytest.fixture
def catalog(model):
    with closing(Transport({}, lambda: None)) as transport:
        yield Catalog(transport, model.url)


WINDOWS = {
    "ollama": {"/api/ps": {"models": [{"name": "scripted:latest", "context_length": 8192}]}},
    "ollama's modelfile": {"/api/ps": {"models": []}, "/api/show": {"parameters": "num_ctx     8192"}},
    "llama.cpp": {"/props": {"default_generation_settings": {"n_ctx": 8192}}},
    "vllm": listing({"id": "other", "max_model_len": 99}, {"id": "scripted", "max_model_len": 8192}),
    "openrouter": listing(
        {"id": "scripted", "context_length": 200_000, "top_provider": {"context_length": 8192}}
    ),
}


@pytest.mark.parametrize("server", WINDOWS)
def test_the_window_is_read_from_wherever_the_server_gives_it(model, catalog, server):
    model.pages |= WINDOWS[server]
    assert catalog.window("scripted") == 8192


def test_a_server_that_gives_no_window_is_not_guessed_at(catalog):
    assert catalog.window("scripted") is None


@pytest.mark.parametrize(
    ("entry", "is_found"),
    [
        ({"id": "scripted:latest"}, True),
        ({"id": "models/scripted"}, True),
        ({"id": "scripted-20300101"}, True),
        ({"id": "other", "aliases": ["scripted"]}, True),
        ({"id": "file.gguf", "owned_by": "llamacpp"}, True),
        ({"id": "scripted-mini"}, False),
        ({"id": "scripted:7b"}, False),
    ],
)
def test_only_the_very_model_answers_to_its_name(model, catalog, entry, is_found):
    model.pages |= listing(entry)
    assert bool(catalog.find("scripted")) == is_found


@pytest.mark.parametrize(
    ("fields", "is_deprecated", "is_retired"),
    [
        ({}, False, False),
        ({"lifecycle": "deprecated"}, True, False),
        ({"lifecycle": "retired"}, False, True),
        ({"shutdown_date": "2001-01-01"}, True, True),
        ({"expiration_date": "2999-01-01T00:00:00Z"}, True, False),
    ],
)
def test_a_model_is_retired_by_its_lifecycle_or_its_last_day(
    model, catalog, fields, is_deprecated, is_retired
):
    model.pages |= listing({"id": "scripted", **fields})
    found = catalog.find("scripted")
    assert (found.is_deprecated, found.is_retired) == (is_deprecated, is_retired)
