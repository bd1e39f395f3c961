"""The three request formats: Chat Completions, Responses and Anthropic's Messages."""

from planrail.models.providers import Api
from planrail.models.wires.anthropic import MessagesWire
from planrail.models.wires.chat import ChatWire
from planrail.models.wires.responses import ResponsesWire
from planrail.models.wires.wire import Wire

WIRES: dict[Api, type[Wire]] = {"chat": ChatWire, "responses": ResponsesWire, "messages": MessagesWire}
