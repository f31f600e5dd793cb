"""`remx compare train.py`: runs a script's first training steps on both libraries.

Two runs settle it if they agree. Otherwise two more tell a fault from rounding, and find its
operator: `job.Role` lists them.
"""
