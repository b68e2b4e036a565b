"""Int8 inference on Arm CPUs with the I8MM matrix instructions."""
