"""The nodes. `declaration.py` defines their base classes, `framework/` evaluates them, and `jobs/` runs them."""
