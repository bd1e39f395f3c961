"""The web page and the HTTP API under it."""

from planrail._extras import require_extra

require_extra("starlette", "web")

from planrail.web.app import create_app  # noqa: E402

__all__ = ["create_app"]
