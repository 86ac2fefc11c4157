"""Model files as sources of networks. Unlike `parsing`, every start needs this."""
