"""Read-only market tools over the Model Context Protocol. Nothing here can reach a broker, the store or the gateway."""
