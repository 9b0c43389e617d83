"""The commands under `niti aid`."""
