"""Planners: two hooks around each model call, which shape how a model thinks under any strategy."""

from planrail.messages import ModelReply, ModelRequest, Planner
from planrail.planners.builtin import BuiltinPlanner
from planrail.planners.tagged import TaggedPlanner

__all__ = ["BuiltinPlanner", "ModelReply", "ModelRequest", "Planner", "TaggedPlanner"]
