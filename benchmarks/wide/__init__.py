"""The wide benchmark. `__main__` runs it, and each area has a module whose `cases()` lists its cases."""
