"""What every role does at boot. Each step can run again, and needs AWS only the first time."""
