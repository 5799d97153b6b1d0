"""Label Studio's ML backend. docs/integrations.md says how to connect it."""
