"""The data that the layers exchange, and what rules work out from it.

The data are guards, values, roles, events, the trace, findings and edits. The other modules answer
questions about a finished trace, or build the fixes that rules offer.
"""
