"""Analysis of many positions at once: KataGo's JSON protocol, and game review."""
