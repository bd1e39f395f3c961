"""The Agent-User Interaction protocol: serve an agent to a chat front end."""

from planrail.ag_ui.server import create_app, serve

__all__ = ["create_app", "serve"]
