"""How the value of each setting is read and checked."""
