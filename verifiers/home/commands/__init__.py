"""The commands under `niti home`."""
