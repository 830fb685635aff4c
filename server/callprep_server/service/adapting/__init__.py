"""`AdaptCall`: every decision of an adapter. `handler.py` has the order in which they are made."""
