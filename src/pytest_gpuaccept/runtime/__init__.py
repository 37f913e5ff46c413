"""The node under test: its devices, their workers and sensors, and the loads put on them."""
