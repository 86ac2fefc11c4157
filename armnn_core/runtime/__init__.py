"""Models and their sessions, which run programs."""
