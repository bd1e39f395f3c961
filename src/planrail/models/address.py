"""Where a model's requests go, and with which credentials."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from planrail.errors import ModelError, UsageError
from planrail.models.providers import PROVIDERS

_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")
_API_PATH = re.compile(r"/(chat/completions|responses|messages)$")
_KEY_LIKE = re.compile(r"\b(sk-|AIza)[\w*.-]{6,}")


@dataclass(frozen=True)
class Address:
    provider: str
    url: str = field(repr=False)
    key: str = field(default="", repr=False)
    key_source: str = "api_key="
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @property
    def shown(self) -> str:
        """The URL without a password or a query."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def with_key(self) -> "Address":
        """Read the key from the provider's own variables, unless one was given."""
        provider = PROVIDERS[self.provider]
        candidates = [
            (self.key_source, self.key),
            *((name, os.environ.get(name, "")) for name in provider.key_variables),
        ]
        for source, key in candidates:
            if not _HEADER_VALUE.fullmatch(key := key.strip()):
                raise ModelError(f"The key in {source} holds a character that no key has. Copy it again.")
            if key:
                return Address(self.provider, self.url, key, source, self.headers)
        if provider.needs_key:
            raise ModelError(f"There is no key for {self.provider}. Set {provider.key_variables[0]}, or pass api_key=.")
        return Address(self.provider, self.url, "", provider.key_variables[0], self.headers)

    def redact(self, text: str) -> str:
        """Some servers echo the key that they refuse, whole or in part."""
        parts = urlsplit(self.url)
        others = [value.rpartition(" ")[2] for _, value in (*self.headers, *parse_qsl(parts.query))]
        for secret in (self.key, unquote(parts.password or ""), *(value for value in others if len(value) >= 12)):
            if secret:
                # A short placeholder such as "x" must not eat letters from other words.
                text = re.sub(re.escape(secret) if len(secret) >= 8 else rf"\b{re.escape(secret)}\b", "[key]", text)
        return _KEY_LIKE.sub("[key]", text)


def find_address(provider: str, base_url: str | None, api_key: str | None, headers: Mapping[str, str]) -> Address:
    """Check the settings, and forgive the usual slips in a base URL."""
    known = PROVIDERS[provider]
    url = (base_url or os.environ.get(known.url_variable) or known.url).strip()
    if not url:
        raise UsageError(
            f"A '{provider}' model needs its server's address, such as http://localhost:8000/v1. "
            "Pass base_url= or --base-url, or set PLANRAIL_BASE_URL."
        )
    if provider == "ollama" and "://" not in url:  # OLLAMA_HOST is often just a host.
        url = f"http://{url}" if re.search(r":\d+", url) else f"http://{url}:11434"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("The base URL is not an http:// or https:// address. Write it like http://localhost:8000/v1.")
    path = _API_PATH.sub("", parts.path.rstrip("/"))
    if provider == "anthropic":
        path = path.removesuffix("/v1")
    elif provider == "ollama":
        path = path or "/v1"
    if provider == "openai":
        headers = _openai_headers() | dict(headers)
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and isinstance(value, str) and _HEADER_VALUE.fullmatch(value)):
            raise UsageError(f"The header {name!r} cannot be sent. Use one line of ASCII text for its name and value.")
    return Address(
        provider, parts._replace(path=path, fragment="").geturl(), api_key or "", headers=tuple(headers.items())
    )


def _openai_headers() -> dict[str, str]:
    """Those that OpenAI's SDK takes from the environment. They are no other server's business."""
    variables = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
    headers = {name: value for name, variable in variables.items() if (value := os.environ.get(variable, "").strip())}
    lines = [line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
    return headers | {name.strip(): value.strip() for name, colon, value in lines if colon}
