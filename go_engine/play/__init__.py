"""Play against an opponent: engine, session, move selection, dead stones and time control."""
