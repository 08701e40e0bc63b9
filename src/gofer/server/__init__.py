"""An agent behind HTTP and MCP, and the web page over its store."""
