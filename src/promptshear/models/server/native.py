"""What servers tell through their own free routes: context windows, weights and token ids."""

from typing import Any

from promptshear.models.server.connection import Connection, Json

# Of llama.cpp, vLLM and OpenRouter. Several servers give the present time as "created".
_TELLING_FIELDS = ("id", "meta", "root", "max_model_len", "canonical_slug")


def declared_context(connection: Connection, name: str) -> int | None:
    """The window of a server that refuses longer prompts: vLLM, SGLang or llama.cpp."""
    for model in _entries(connection.look_up("/models").get("data")):
        if model.get("owned_by") == "llamacpp":
            defaults = connection.look_up("/props", native=True).get("default_generation_settings")
            return _positive((defaults or {}).get("n_ctx"))
        if model.get("id") == name:
            return _positive(model.get("max_model_len"))
    return None


def ollama_context(connection: Connection, name: str) -> int | None:
    """The window that Ollama has given the model. Known only once a request has loaded it."""
    for model in _entries(connection.look_up("/api/ps", native=True).get("models")):
        if _is_ollamas(model, name):
            return _positive(model.get("context_length"))
    return None


def served_model(connection: Connection, name: str) -> list[Any]:
    """What the server says lies behind a name, which can stay the same when the weights change."""
    listed = _entries(connection.look_up("/models").get("data"))
    own = [model for model in listed if model.get("id") == name]
    own = own or [model for model in listed if model.get("owned_by") == "llamacpp"]  # Any name.
    tags = _entries(connection.look_up("/api/tags", native=True).get("models"))
    return [
        *(model.get(field) for model in own for field in _TELLING_FIELDS),
        *(model.get("digest") for model in tags if _is_ollamas(model, name)),
    ]


def vllm_tokens(connection: Connection, name: str, text: str) -> list[int]:
    """A text's token ids, or none where the server does not speak vLLM's dialect."""
    body = {"model": name, "prompt": text, "add_special_tokens": False}
    tokens = connection.look_up("/tokenize", body, native=True).get("tokens")
    return tokens if isinstance(tokens, list) and all(isinstance(t, int) for t in tokens) else []


def _is_ollamas(model: Json, name: str) -> bool:
    return str(model.get("name")).casefold() in (name.casefold(), f"{name.casefold()}:latest")


def _entries(found: Any) -> list[Json]:
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def _positive(found: Any) -> int | None:
    return found if isinstance(found, int) and found > 0 else None
