"""The plugin host: it finds, checks and starts the backends."""
