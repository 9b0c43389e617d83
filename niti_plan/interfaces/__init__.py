"""The command line, the unified-planning engines and the MCP server."""
