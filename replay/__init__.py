"""Game records, their durable storage, and the replay window that training samples from."""
