"""The operations of an OpenAPI 3 document, as tools."""

from planrail.openapi.source import OpenAPI

__all__ = ["OpenAPI"]
