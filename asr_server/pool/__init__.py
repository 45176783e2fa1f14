"""The served models: their names, their worker processes, leases on them, and admission."""
