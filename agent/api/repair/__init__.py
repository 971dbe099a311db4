"""The controller that takes faulty nodes out of service, repairs them, and keeps spares."""
