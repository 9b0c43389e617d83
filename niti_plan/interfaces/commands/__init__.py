"""One module for each command of `niti`."""
