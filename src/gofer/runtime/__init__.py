"""The loop, and its two faces: `Agent` and `AgentExecutor`."""
