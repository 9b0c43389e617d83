"""The built-in domains, policies and examples as data. Installed as `niti_pddl`."""
