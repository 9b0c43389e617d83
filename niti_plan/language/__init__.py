"""PDDL and plan text, to and from a frozen model."""
