"""What the web, MCP, A2A and fleet packages share. Nothing here imports their SDKs."""
