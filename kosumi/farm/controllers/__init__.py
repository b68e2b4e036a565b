"""The driver's control loop for each role."""
