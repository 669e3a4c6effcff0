"""Translation between the wire and the engine. No decisions are made here."""
