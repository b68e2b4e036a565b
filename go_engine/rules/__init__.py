"""The rules of Go: board, legal moves, scoring, handicap, symmetries, coordinates and SGF."""
