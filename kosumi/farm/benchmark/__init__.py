"""`kosumi bench farm`: the real driver, replay actor and storage actor, with simulated GPUs."""
