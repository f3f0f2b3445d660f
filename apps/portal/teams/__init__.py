"""The pages of an organisation's members, roles, sandboxes and API clients."""
